"""Weighted rows as the scalers read them, and the statistics that they share."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg._core import checks, dtypes

Scaler = TypeVar("Scaler")


def as_floats(name: str, value: Any) -> Array:
    """The array, with integers and booleans as floats."""
    if not isinstance(value, jax.Array) and not jnp.issubdtype(
        getattr(value, "dtype", int), jnp.inexact
    ):
        # On the host, because JAX would first wrap 64-bit integers around to 32 bits.
        value = checks.on_host(name, value)
    array = checks.array(name, value)
    inexact = jnp.issubdtype(array.dtype, jnp.inexact)
    return checks.floats(name, array) if inexact else array.astype(jnp.float32)


class Sample(NamedTuple):
    """Values in at least float32, and the weight of each. Both are 0 where a value is left out."""

    values: Array
    weights: Array
    axes: tuple[int, ...]

    def mean(self, of: Array) -> Array:
        total = self.weights.sum(self.axes, keepdims=True)
        return (self.weights * of).sum(self.axes, keepdims=True) / jnp.where(total > 0, total, 1)

    def centre(self) -> Array:
        """The mean, corrected by a second pass for the rounding of the first."""
        rough = self.mean(self.values)
        return rough + self.mean(self.values - rough)

    def extremes(self) -> tuple[Array, Array]:
        """The least and greatest value, or 0 and 0 for a feature that has none."""
        used = self.weights > 0
        low = jnp.where(used, self.values, jnp.inf).min(self.axes, keepdims=True)
        high = jnp.where(used, self.values, -jnp.inf).max(self.axes, keepdims=True)
        return jnp.where(low > high, 0, low), jnp.where(low > high, 0, high)

    def drop_leading(self, statistic: Array) -> Array:
        """The statistic without the leading axes that it is shared over, so that it broadcasts."""
        leading = sum(index == axis for index, axis in enumerate(self.axes))
        return statistic.reshape(statistic.shape[leading:])


def fit(
    statistics: Callable[..., Scaler],
    x: Any,
    weights: Any,
    axis: int | Sequence[int],
    *options: Any,
    skip_nan: bool = True,
) -> Scaler:
    """Checks the arguments of a `fit_` function, and compiles `statistics(sample, *options)`."""
    x = as_floats("x", x)
    if not x.ndim or not x.size:
        raise ValueError(f"x must have at least one row and feature, got shape {x.shape}.")
    axes = checks.axes("axis", axis, x.ndim)
    if 0 not in axes:
        raise ValueError(f"axis must include 0, the rows, got {axis}. It names the axes to pool.")
    if weights is not None:
        weights = as_floats("weights", weights)
        if weights.shape != (len(x),):
            raise ValueError(
                f"weights must have shape ({len(x)},), one a row, got {weights.shape}."
            )
        checks.number("weights", weights, 0, scalar=False)
        if not checks.is_traced(weights) and not np.any(np.asarray(weights)):
            raise ValueError("weights are all 0. Give at least one row a positive weight.")

    scaler = _fit(statistics, axes, skip_nan, options, x, weights)
    if not all(checks.is_traced(a) or np.isfinite(a).all() for a in jax.tree.leaves(scaler)):
        raise ValueError(
            f"x holds {'inf' if skip_nan else 'inf or NaN'}, or a value too large for its dtype. "
            "Replace it, or give its row weight 0."
        )
    return scaler


@functools.partial(jax.jit, static_argnums=(0, 1, 2, 3))
def _fit(
    statistics: Callable[..., Any],
    axes: tuple[int, ...],
    skip_nan: bool,
    options: tuple[Any, ...],
    x: Array,
    weights: Array | None,
) -> Any:
    x = x.astype(dtypes.wide(x.dtype))
    weights = jnp.ones(len(x), x.dtype) if weights is None else weights.astype(x.dtype)
    weights = weights.reshape(-1, *(1,) * (x.ndim - 1))
    used = (weights > 0) & ~jnp.isnan(x) if skip_nan else weights > 0
    return statistics(Sample(jnp.where(used, x, 0), jnp.where(used, weights, 0), axes), *options)


def apply(
    f: Callable[[Scaler, Array], Array], scaler: Scaler, name: str, value: Any, features: Array
) -> Array:
    """`f` of an array that ends in the shape of `features`, computed wide, in the array's dtype."""
    x = as_floats(name, value)
    trailing = x.shape[max(x.ndim - features.ndim, 0) :]
    # Among several axes, one of size 1 was pooled and fits any size.
    fits = len(trailing) == features.ndim and all(
        size == given or size == 1 < features.ndim
        for size, given in zip(features.shape, trailing, strict=True)
    )
    if not fits:
        raise ValueError(
            f"{name} has shape {x.shape}, but the scaler expects it to end in {features.shape}."
        )
    return _apply(f, scaler, x)


@functools.partial(jax.jit, static_argnums=0)
def _apply(f: Callable[[Any, Array], Array], scaler: Any, x: Array) -> Array:
    # The statistics are at least float32, and broadcast over any leading axes.
    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        return f(scaler, x.astype(dtypes.wide(x.dtype))).astype(x.dtype)
