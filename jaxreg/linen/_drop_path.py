"""Stochastic depth for Linen."""

from collections.abc import Callable
from typing import Any, Literal

import flax.linen as nn
from jax import Array, lax
from jax.typing import ArrayLike

from jaxreg._core.branches import run_branch
from jaxreg.linen._stochastic import Elementwise, draw
from jaxreg.noise import drop_path


class DropPath(Elementwise):
    """`jaxreg.drop_path` as a layer: `x + drop(block(x))`, or `x + drop(x, branch=block)`.

    In the second form, `mode="batch"` skips a dropped block's work, and leaves its statistics as
    they were. `branch_kwargs` go to the block. Under `nn.scan`, `rate` may be a scanned input.
    """

    rate: float | Array
    mode: Literal["sample", "batch"] = "sample"

    def __call__(
        self,
        x: ArrayLike,
        deterministic: ArrayLike | None = None,
        rng: Array | None = None,
        *,
        branch: Callable[..., Array] | None = None,
        branch_kwargs: dict[str, Any] | None = None,
    ) -> Array:
        key, flag = draw(self, (self.rate,), deterministic, rng)
        kwargs = branch_kwargs or {}
        # Variables cannot be created in just one arm of a conditional.
        settings = key, self.rate, "sample" if self.is_initializing() else self.mode, flag
        if isinstance(branch, nn.Module):
            x = run_branch(nn.cond, *settings, lambda module, x: module(x, **kwargs), branch, x)
        elif branch is not None:
            x = run_branch(lax.cond, *settings, lambda x: branch(x, **kwargs), x)
        return drop_path(
            key, x, self.rate, mode=self.mode, deterministic=flag, axis_name=self.axis_name
        )
