"""Scaling to a range."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core import checks
from jaxreg.scalers import _fitted, _sample


class MinMax(NamedTuple):
    """Each feature's minimum and span (1 if it is constant), and the range that they map to."""

    minimum: Array
    span: Array
    low: Array
    high: Array

    columns = None
    remainder = None

    def transform(self, x: ArrayLike) -> Array:
        """`low + (high - low) * (x - minimum) / span`. New data is not clipped."""
        return _fitted.transform(_scaled, self, x)

    def inverse(self, y: ArrayLike) -> Array:
        """The `x` that `transform` maps to `y`."""
        return _fitted.inverse(_unscaled, self, y, self.minimum, self.columns)


def _scaled(scaler: MinMax, excess: Array) -> Array:
    return scaler.low + (scaler.high - scaler.low) * (excess / scaler.span)


def _unscaled(scaler: MinMax, y: Array) -> Array:
    return scaler.span * ((y - scaler.low) / (scaler.high - scaler.low))


@jax.named_scope("fit_min_max")
def fit_min_max(
    x: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    axis: int | Sequence[int] = 0,
    feature_range: tuple[float, float] = (0.0, 1.0),
) -> MinMax:
    """Fits a scaler onto `feature_range`, as scikit-learn's `MinMaxScaler` does.

    Args:
        x: The training rows, as in `fit_z_score`.
        weights: One for each row. Every row of positive weight counts alike.
        axis: The axes to pool.
        feature_range: What the least and the greatest value of each feature map to.

    Returns:
        The scaler, whose `transform` is `low + (high - low) * (x - minimum) / span`.

    >>> import jaxreg
    >>> print(jaxreg.fit_min_max([[1.0, 5.0], [3.0, 5.0]]).transform([[2.0, 5.0]]))
    [[0.5 0. ]]
    """
    if not np.iterable(feature_range) or len(feature_range) != 2:
        raise ValueError(f"feature_range must be (low, high), got {checks.show(feature_range)}.")
    low, high = (checks.number(f"feature_range[{i}]", end) for i, end in enumerate(feature_range))
    width = checks.number("feature_range[1] - feature_range[0]", high - low, 0, above=True)
    high = checks.poison(high, width > 0) if checks.is_traced(width) else high
    return _sample.fit(_statistics, x, weights, axis, low, high)


def _statistics(sample: _sample.Sample, low: Array, high: Array) -> MinMax:
    used = sample.weights > 0
    least = jnp.where(used, sample.values, jnp.inf).min(sample.axes, keepdims=True)
    greatest = jnp.where(used, sample.values, -jnp.inf).max(sample.axes, keepdims=True)
    # A feature with no value counts as a constant 0.
    least, greatest = (jnp.where(least > greatest, 0, end) for end in (least, greatest))
    span = sample.divisor(greatest - least, sample.rounding * jnp.maximum(-least, greatest))
    return MinMax(sample.drop_leading(least), span, low, high)
