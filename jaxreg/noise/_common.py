"""What every member of the dropout family does alike."""

import functools
import math
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from jaxreg._core import checks, dtypes

T = TypeVar("T")


def switch(
    key: Array | None,
    knob: ArrayLike | None,
    deterministic: ArrayLike,
    evaluation: T,
    training: Callable[[Array], T],
) -> T:
    """Returns `training(key)`, or `evaluation` if `deterministic` is True or the knob is 0."""
    if checks.is_off(knob, deterministic):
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
            bound = functools.partial(function, **options)
            return jax.checkpoint(bound, prevent_cse=False)(*arrays)

        return jax.jit(redrawn, static_argnames=static)

    return decorate


def gain(rate: ArrayLike, dtype: DTypeLike) -> Array:
    """`1 / (1 - rate)`, but 1 at a rate of 1, where nothing is kept. A NaN rate gives NaN."""
    rate = dtypes.real(rate, dtype)
    return 1 / jnp.where(rate == 1, 1, 1 - rate)


def scale_kept(keep: Array, x: Array, factor: ArrayLike) -> Array:
    """`x * factor` where kept. Elsewhere the value and the gradient are 0, even if `x` is inf."""
    wide = dtypes.wide(x.dtype)
    return (jnp.where(keep, x.astype(wide), 0) * jnp.asarray(factor).astype(wide)).astype(x.dtype)


def check_rank(x: Array, layout: str, least: int, most: float = math.inf) -> None:
    """Refuses an input with too few or too many axes for its layout."""
    fix = "For a single example, pass x[None]."
    checks.require_shape(least <= x.ndim <= most, f"x must be {layout}", x, fix)
