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
    """A scaler onto a range, from `fit_min_max`.

    Attributes:
        minimum: The least value of each feature.
        span: The greatest value of each feature less the least, or 1 if the feature is constant.
        low: What the least value maps to.
        high: What the greatest value maps to.
        columns: The names of the features if it was fitted to a data frame, or else None.
        remainder: What `minimum` loses to rounding if a feature is as far from 0 as a timestamp is,
            or else None.
    """

    minimum: Array
    span: Array
    low: Array
    high: Array

    columns = None
    remainder = None

    def transform(self, x: ArrayLike) -> Array:
        """Scales `x` to `low + (high - low) * (x - minimum) / span`, without clipping it."""
        return _fitted.transform(_scaled, self, x)

    def inverse(self, y: ArrayLike) -> Array:
        """Undoes `transform`, giving the `x` that it maps to `y`."""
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
    """Fits a scaler that maps each feature onto a range, as scikit-learn's `MinMaxScaler` does.

    Args:
        x: The training rows, as in `fit_z_score`.
        weights: A weight for each row. Every row of positive weight counts alike.
        axis: The axes to pool. `(0, 1, 2)` gives images one range a channel.
        feature_range: What the least and the greatest value of each feature map to.

    Returns:
        A `MinMax`, whose `transform` is `low + (high - low) * (x - minimum) / span`.

    >>> import jaxreg
    >>> print(jaxreg.fit_min_max([[1.0, 5.0], [3.0, 5.0]]).transform([[2.0, 5.0]]))
    [[0.5 0. ]]
    """
    is_pair = np.iterable(feature_range) and len(feature_range) == 2
    checks.require(is_pair, "feature_range must be (low, high)", feature_range)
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
