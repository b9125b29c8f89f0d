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
    """Stochastic depth: zeroes a residual branch, or else divides it by `1 - rate`.

    Write `x + drop(block(x))`, or `x + drop(x, branch=block)`. In the second form, `mode="batch"`
    skips a dropped block's work and leaves its state as it was. The call's `branch_kwargs` go to
    the block.

    Huang et al., [Deep Networks with Stochastic Depth](https://arxiv.org/abs/1603.09382), 2016.

    Attributes:
        rate: The probability of dropping. Under `nn.scan`, it may be a scanned input.
        mode: "sample" makes a draw for each example, and "batch" one draw for the whole batch.
        deterministic: Turns the noise off. Give it here or in the call.
        rng_collection: The RNG stream to draw from, unless the call is given a key as `rng`.
        axis_name: As in `jaxreg.dropout`.

    >>> import jax, jax.numpy as jnp, jaxreg
    >>> layer = jaxreg.linen.DropPath(0.5, deterministic=False)
    >>> print(layer.apply({}, jnp.ones((4, 3)), rng=jax.random.key(0)))
    [[2. 2. 2.]
     [0. 0. 0.]
     [2. 2. 2.]
     [2. 2. 2.]]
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
