"""Standardization."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxreg.scalers import _fitted, _sample


class ZScore(NamedTuple):
    """Each feature's mean and standard deviation. A constant feature has scale 1."""

    mean: Array
    scale: Array

    columns = None
    remainder = None

    def transform(self, x: ArrayLike) -> Array:
        """`(x - mean) / scale`."""
        return _fitted.transform(_scaled, self, x)

    def inverse(self, y: ArrayLike) -> Array:
        """`y * scale + mean`."""
        return _fitted.inverse(_unscaled, self, y, self.mean, self.columns)


def _scaled(scaler: ZScore, deviation: Array) -> Array:
    return deviation / scaler.scale


def _unscaled(scaler: ZScore, y: Array) -> Array:
    return y * scaler.scale


@jax.named_scope("fit_z_score")
def fit_z_score(
    x: ArrayLike, *, weights: ArrayLike | None = None, axis: int | Sequence[int] = 0
) -> ZScore:
    """Fits a scaler to mean 0 and variance 1, as scikit-learn's `StandardScaler` does.

    Args:
        x: The training rows, as an array or a data frame. NaN marks a missing value, which is
            skipped.
        weights: One for each row. A row of weight 0 has no effect, whatever it holds.
        axis: The axes to pool. `(0, 1, 2)` gives images one mean a channel.

    Returns:
        The scaler, whose `transform` is `(x - mean) / scale`.

    >>> import jaxreg
    >>> print(jaxreg.fit_z_score([[1.0, 5.0], [3.0, 5.0]]).transform([[4.0, 5.0]]))
    [[2. 0.]]
    """
    return _sample.fit(_statistics, x, weights, axis)


def _statistics(sample: _sample.Sample) -> ZScore:
    size = abs(sample.values).max(sample.axes, keepdims=True)
    # In these units, the squares neither overflow nor underflow.
    pilot, unit = jax.lax.stop_gradient((sample.mean(sample.values), jnp.where(size > 0, size, 1)))
    offsets = jnp.where(sample.weights > 0, sample.values - pilot, 0) / unit
    # The mean of the offsets corrects the rounding of the pilot. In a constant feature they are
    # all that rounding, and the variance cancels.
    offset, square = sample.mean(offsets), sample.mean(offsets**2)
    constant = square - offset**2 <= 1e-4 * square
    scale = jnp.where(constant, 0, unit * jnp.sqrt(jnp.where(constant, 1, square - offset**2)))
    mean = sample.drop_leading(pilot + unit * offset)
    return ZScore(mean, sample.divisor(scale, sample.rounding / 4 * size))
