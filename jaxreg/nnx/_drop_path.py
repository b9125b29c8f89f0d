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
    """Stochastic depth: zeroes a residual branch, or else divides it by `1 - rate`.

    Write `x + drop(block(x))`, or `x + drop(x, branch=block)`. In the second form, `mode="batch"`
    skips a dropped block's work and leaves its state as it was. The call's `branch_kwargs` go to
    the block.

    Huang et al., [Deep Networks with Stochastic Depth](https://arxiv.org/abs/1603.09382), 2016.

    Args:
        rate: The probability of dropping. For `nnx.scan`, build the layers under `nnx.vmap` over
            their rates.
        mode: "sample" makes a draw for each example, and "batch" one draw for the whole batch.
        **options: `deterministic`, `rng_collection`, `axis_name` and `rngs`, as in `Dropout`.

    >>> import jax, jax.numpy as jnp, jaxreg
    >>> print(jaxreg.nnx.DropPath(0.5)(jnp.ones((4, 3)), rngs=jax.random.key(0)))
    [[2. 2. 2.]
     [0. 0. 0.]
     [2. 2. 2.]
     [2. 2. 2.]]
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
            # Whatever holds state must be an operand of the conditional, but flags must not be.
            given = {"": branch, **(branch_kwargs or {})}
            stateful = {name: arg for name, arg in given.items() if isinstance(arg, nnx.Pytree)}

            def call(stateful: dict[str, Any], x: Array) -> Array:
                kwargs = given | stateful
                return kwargs.pop("")(x, **kwargs)

            x = run_branch(nnx.cond, key, self.rate, self.mode, flag, call, stateful, x)
        return drop_path(
            key, x, self.rate, mode=self.mode, deterministic=flag, axis_name=self.axis_name
        )
