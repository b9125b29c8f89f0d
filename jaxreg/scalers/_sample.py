"""Weighted rows as the scalers read them, and the statistics that they share."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg._core import checks, dtypes, frames
from jaxreg.scalers import _fitted, _held

Scaler = TypeVar("Scaler")


class Sample(NamedTuple):
    """The training data, as the statistics of a scaler read it.

    Attributes:
        values: The data in at least float32, with 0 where a value is left out.
        weights: The weight of each value, which is also 0 there.
        axes: The axes to pool.
        rounding: The spread, relative to a feature's size, that rounding alone may cause.
    """

    values: Array
    weights: Array
    axes: tuple[int, ...]
    rounding: Array

    def mean(self, of: Array) -> Array:
        """The weighted mean over the pooled axes, which are kept."""
        total = self.weights.sum(self.axes, keepdims=True)
        return (self.weights * of).sum(self.axes, keepdims=True) / jnp.where(total > 0, total, 1)

    def divisor(self, spread: Array, blur: Array) -> Array:
        """What to divide each feature by. A spread within `blur` is rounding, and counts as 1."""
        return self.drop_leading(jnp.where((spread <= blur) & (spread < 1), 1, spread))

    def drop_leading(self, statistic: Array) -> Array:
        """The statistic without the leading axes that it is shared over, so that it broadcasts."""
        leading = sum(index == axis for index, axis in enumerate(self.axes))
        return statistic.reshape(statistic.shape[leading:])


def fit(
    statistics: Callable[..., Scaler],
    value: Any,
    weights: Any,
    axis: int | Sequence[int],
    *knobs: Any,
    options: tuple[Any, ...] = (),
    skip_nan: bool = True,
) -> Scaler:
    """Checks a `fit_` function's arguments, and compiles `statistics(sample, *knobs, *options)`."""
    x = _held.read("x", value)
    checks.require_shape(x.ndim and x.size, "x must have at least one row and feature", x)
    axes = checks.axes("axis", axis, x.ndim)
    checks.require(0 in axes, "axis must include 0, the rows", axis, "It names the axes to pool.")
    if weights is not None:
        weights = _held.as_floats(_held.read("weights", weights))
        rule = f"weights must have shape ({x.shape[0]},), one a row"
        checks.require(weights.shape == x.shape[:1], rule, weights.shape)
        weights = checks.number("weights", weights, 0, scalar=False)
        if not checks.is_traced(weights) and not np.any(np.asarray(weights)):
            raise ValueError("weights are all 0. Give at least one row a positive weight.")
        weights = weights.reshape(-1, *(1,) * (x.ndim - 1))

    rounding = _held.rounding(value)
    rounding = rounding.max() if x.ndim - 1 in axes else rounding
    origin, valid = _origin(x, weights, axes, rounding)
    x = _held.as_floats(x if origin is None else np.asarray(x) - origin)
    scaler: Any = _fit(statistics, axes, skip_nan, options, x, weights, rounding, valid, knobs)
    if not all(checks.is_traced(a) or np.isfinite(a).all() for a in scaler):
        raise ValueError(
            f"x holds {'inf' if skip_nan else 'inf or NaN'}, or a value too large for its dtype. "
            "Replace it, or give its row weight 0."
        )
    fields = scaler
    if origin is not None:
        large, small = _held.in_two_floats(origin.reshape(scaler[0].shape))
        # The sum is rounded, and the remainder takes up what that loses.
        small = small + scaler[0]
        centre = large + jax.lax.stop_gradient(small)
        fields = centre, *scaler[1:], dtypes.rounded(large - centre) + small
    columns = frames.columns_of(value) if axes == (0,) else None
    return _fitted.extended(type(scaler), columns, tuple(fields))


def _origin(
    x: Array | np.ndarray, weights: Array | None, axes: tuple[int, ...], rounding: np.ndarray
) -> tuple[np.ndarray | None, bool | Array]:
    """What to subtract in float64 if a feature is far from 0 for its spread, as timestamps are.

    The second result says whether the data is valid. Traced integers cannot be taken to the host,
    so they are not valid if rounding would blur them.
    """
    if not _held.has_more_digits(x):
        return None, True
    if checks.is_traced(x):
        used, limits = None if weights is None else weights > 0, jnp.iinfo(x.dtype)
        low = jnp.min(x, axes, initial=limits.max, where=used)
        span = (jnp.max(x, axes, initial=limits.min, where=used) - low).astype(np.uint32)
        size, span = abs(low.astype(np.float32)), span.astype(np.float32)
        return None, ~((size > 2**24) & (size > 2**16 * span) & (span > 0)).any()
    x = np.asarray(x, np.float64)
    used = True if weights is None or checks.is_traced(weights) else np.asarray(weights) > 0
    # Unlike `min` and `max`, these skip NaN.
    low = np.fmin.reduce(x, axes, initial=np.inf, where=used, keepdims=True)
    high = np.fmax.reduce(x, axes, initial=-np.inf, where=used, keepdims=True)
    with np.errstate(invalid="ignore"):
        far = (abs(low) > 2**11 * (high - low)) & (high - low > rounding * abs(low))
    return np.where(far, low, 0) if far.any() else None, True


@functools.partial(jax.jit, static_argnums=(0, 1, 2, 3))
def _fit(
    statistics: Callable[..., Any],
    axes: tuple[int, ...],
    skip_nan: bool,
    options: tuple[Any, ...],
    x: Array,
    weights: Array | None,
    rounding: Array,
    valid: Array,
    knobs: tuple[Array, ...],
) -> Any:
    """Computes the statistics, and makes them NaN if they are not finite or the data is invalid."""
    x = dtypes.widen(x)
    if weights is None:
        weights = jnp.ones((x.shape[0], *(1,) * (x.ndim - 1)), x.dtype)
    else:
        # Only their ratios matter. Traced weights that are negative or all 0 are NaN after this.
        weights = weights.astype(x.dtype) / jax.lax.stop_gradient(weights.max()).astype(x.dtype)
        valid &= ~jnp.isnan(weights).any()
    used = (weights > 0) & ~jnp.isnan(x) if skip_nan else weights > 0
    rounding = jnp.maximum(rounding.astype(x.dtype), 10 * jnp.finfo(x.dtype).eps)
    rounding = jax.lax.broadcast_to_rank(rounding, x.ndim)
    sample = Sample(jnp.where(used, x, 0), jnp.where(used, weights, 0), axes, rounding)
    scaler = statistics(sample, *(knob.astype(x.dtype) for knob in knobs), *options)
    return jax.tree.map(lambda field: checks.poison(field, valid & jnp.isfinite(field)), scaler)
