"""Stochastic depth for NNX."""

from collections.abc import Callable
from typing import Any, Literal, Unpack

from flax import nnx
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core.branches import run_branch
from jaxreg.nnx._stochastic import Options, Source, Stochastic, draw
from jaxreg.noise import drop_path


class DropPath(Stochastic):
    """`jaxreg.drop_path` as a layer: `x + drop(block(x))`, or `x + drop(x, branch=block)`.

    In the second form, `mode="batch"` skips a dropped block's work, and leaves its state as it
    was. `branch_kwargs` go to the block. For `nnx.scan`, build the layers under `nnx.vmap` over
    their rates.
    """

    def __init__(
        self,
        rate: float | Array,
        mode: Literal["sample", "batch"] = "sample",
        **options: Unpack[Options],
    ) -> None:
        super().__init__(**options)
        self.rate = rate
        self.mode: Literal["sample", "batch"] = mode

    def __call__(
        self,
        x: ArrayLike,
        *,
        deterministic: ArrayLike | None = None,
        rngs: Source | Array = None,
        branch: Callable[..., Array] | None = None,
        branch_kwargs: dict[str, Any] | None = None,
    ) -> Array:
        key, flag = draw(self, (self.rate,), deterministic, rngs, self.rngs)
        if branch is not None:
            # What holds state goes through the conditional. Flags and functions stay as they are.
            given = {"": branch, **(branch_kwargs or {})}
            stateful = {
                name: value for name, value in given.items() if isinstance(value, nnx.Pytree)
            }

            def call(stateful: dict[str, Any], x: Array) -> Array:
                kwargs = given | stateful
                return kwargs.pop("")(x, **kwargs)

            x = run_branch(nnx.cond, key, self.rate, self.mode, flag, call, stateful, x)
        return drop_path(
            key, x, self.rate, mode=self.mode, deterministic=flag, axis_name=self.axis_name
        )
