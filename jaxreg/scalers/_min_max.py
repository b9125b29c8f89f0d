"""Scaling to a range."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core import checks
from jaxreg.scalers import _sample


class MinMax(NamedTuple):
    """Each feature's minimum and span (1 if it is constant), and the range that they map to."""

    minimum: Array
    span: Array
    low: Array
    high: Array

    def transform(self, x: ArrayLike) -> Array:
        """`low + (high - low) * (x - minimum) / span`. New data is not clipped."""
        return _sample.apply(_forward, self, "x", x, self.minimum)

    def inverse(self, y: ArrayLike) -> Array:
        """The `x` that `transform` maps to `y`."""
        return _sample.apply(_backward, self, "y", y, self.minimum)


def _forward(scaler: MinMax, x: Array) -> Array:
    return scaler.low + (scaler.high - scaler.low) * ((x - scaler.minimum) / scaler.span)


def _backward(scaler: MinMax, y: Array) -> Array:
    return scaler.minimum + scaler.span * ((y - scaler.low) / (scaler.high - scaler.low))


@jax.named_scope("fit_min_max")
def fit_min_max(
    x: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    axis: int | Sequence[int] = 0,
    feature_range: tuple[float, float] = (0.0, 1.0),
) -> MinMax:
    """Fits a scaler onto `feature_range`, as scikit-learn's `MinMaxScaler` does.

    `x`, `weights` and `axis` are as in `fit_z_score`. Every row of positive weight counts alike.

    >>> import jaxreg
    >>> print(jaxreg.fit_min_max([[1.0, 5.0], [3.0, 5.0]]).transform([[2.0, 5.0]]))
    [[0.5 0. ]]
    """
    if np.shape(feature_range) != (2,):
        raise ValueError(f"feature_range must be (low, high), got {checks.show(feature_range)}.")
    low, high = feature_range
    checks.number("feature_range[0]", low)
    checks.number("feature_range[1] - feature_range[0]", high - low, 0, above=True)
    return _sample.fit(_statistics, x, weights, axis, float(low), float(high))


def _statistics(sample: _sample.Sample, low: float, high: float) -> MinMax:
    least, greatest = map(sample.drop_leading, sample.extremes())
    span = jnp.where(least == greatest, 1, greatest - least)
    return MinMax(least, span, jnp.asarray(low, span.dtype), jnp.asarray(high, span.dtype))
