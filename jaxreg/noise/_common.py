"""What every member of the dropout family does alike."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from jaxreg._core import checks, dtypes
from jaxreg._core.checks import is_off

T = TypeVar("T")


def switch(
    key: Array | None,
    knob: ArrayLike | None,
    deterministic: ArrayLike,
    evaluation: T,
    training: Callable[[Array], T],
) -> T:
    """`evaluation` or `training(key)`, by a flag that may be traced."""
    if is_off(knob, deterministic):
        if key is not None:
            checks.key(key)
        return evaluation
    result = training(checks.key(key))
    if not checks.is_traced(deterministic):
        return result
    return jax.tree.map(functools.partial(jnp.where, deterministic), evaluation, result)


def kernel(*static: str) -> Callable[[Callable], Any]:
    """Compiles an elementwise function of a key and arrays, and of the named static keywords.

    `jit` makes an eager call one dispatch, and lets a deep model trace the function once. The
    checkpoint redraws the noise for the gradient, which is cheaper than storing it.
    """

    def decorate(function: Callable) -> Any:
        @functools.wraps(function)
        def redrawn(*arrays: Array, **options: Any) -> Array:
            return jax.checkpoint(functools.partial(function, **options), prevent_cse=False)(
                *arrays
            )

        return jax.jit(redrawn, static_argnames=static)

    return decorate


def gain(rate: ArrayLike, dtype: DTypeLike) -> Array:
    """`1 / (1 - rate)`, and 1 where nothing survives to be scaled. A NaN stays one."""
    rate = dtypes.real(rate, dtype)
    return 1 / jnp.where(rate == 1, 1, 1 - rate)


def scale_kept(keep: Array, x: Array, factor: ArrayLike) -> Array:
    """`x * factor` where kept, else 0 with gradient 0, even if `x` is infinite there."""
    wide = dtypes.wide(x.dtype)
    return (jnp.where(keep, x.astype(wide), 0) * jnp.asarray(factor).astype(wide)).astype(x.dtype)


def check_rank(x: Array, least: int, layout: str) -> None:
    """Refuses an input with too few axes for its layout."""
    if x.ndim < least:
        raise ValueError(
            f"x must be {layout}, got shape {x.shape}. For a single example, pass x[None]."
        )
