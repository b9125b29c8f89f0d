"""Skips the work of a residual branch that stochastic depth drops."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core import bits, checks


def run_branch(
    cond: Callable[..., Array],
    key: Array | None,
    rate: ArrayLike,
    mode: str,
    deterministic: ArrayLike,
    branch: Callable[..., Array],
    *operands: Any,
) -> Array:
    """`branch(*operands)`, or zeros at no cost if `drop_path` will drop it for this key.

    The last operand is the input. `cond` is JAX's, or one that carries the state of a module.
    """

    def run(*operands: Any) -> Array:
        output, x = branch(*operands), operands[-1]
        if output.shape != x.shape:
            raise ValueError(
                f"branch must keep the shape {x.shape} of x, got {output.shape}. Run the branch "
                "yourself, and pass its output as x."
            )
        return output.astype(x.dtype)

    def skip(*operands: Any) -> Array:
        return jnp.zeros_like(operands[-1])

    if mode != "batch" or checks.is_off(rate, deterministic):
        return run(*operands)
    runs = bits.keep_one(checks.key(key), rate) | checks.flag("deterministic", deterministic)
    if checks.is_traced(runs):
        return cond(runs, run, skip, *operands)
    # An eager conditional would compile the branch anew at each call.
    return (run if runs else skip)(*operands)
