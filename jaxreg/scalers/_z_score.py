"""Standardization."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxreg.scalers import _sample


class ZScore(NamedTuple):
    """Each feature's mean and standard deviation. A constant feature has scale 1."""

    mean: Array
    scale: Array

    def transform(self, x: ArrayLike) -> Array:
        """`(x - mean) / scale`."""
        return _sample.apply(_forward, self, "x", x, self.mean)

    def inverse(self, y: ArrayLike) -> Array:
        """`y * scale + mean`."""
        return _sample.apply(_backward, self, "y", y, self.mean)


def _forward(scaler: ZScore, x: Array) -> Array:
    return (x - scaler.mean) / scaler.scale


def _backward(scaler: ZScore, y: Array) -> Array:
    return y * scaler.scale + scaler.mean


@jax.named_scope("fit_z_score")
def fit_z_score(
    x: ArrayLike, *, weights: ArrayLike | None = None, axis: int | Sequence[int] = 0
) -> ZScore:
    """Fits a scaler to mean 0 and variance 1, as scikit-learn's `StandardScaler` does.

    Args:
        x: The training rows. NaN marks a missing value, which is skipped.
        weights: One for each row. A row of weight 0 has no effect, whatever it holds.
        axis: The axes to pool. `(0, 1, 2)` gives images one mean a channel.

    >>> import jaxreg
    >>> print(jaxreg.fit_z_score([[1.0, 5.0], [3.0, 5.0]]).transform([[4.0, 5.0]]))
    [[2. 0.]]
    """
    return _sample.fit(_statistics, x, weights, axis)


def _statistics(sample: _sample.Sample) -> ZScore:
    low, high = jax.lax.stop_gradient(sample.extremes())
    constant = low == high
    mean = jnp.where(constant, low, sample.centre())
    # In units of the range, the squares neither overflow nor underflow.
    unit = jnp.where(constant, 1, high - low)
    offsets = jnp.where(sample.weights > 0, sample.values - mean, 0) / unit
    scale = unit * jnp.sqrt(jnp.where(constant, 1, sample.mean(offsets**2)))
    return ZScore(sample.drop_leading(mean), sample.drop_leading(scale))
