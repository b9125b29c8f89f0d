"""Standardization."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxreg.scalers import _fitted, _sample


class ZScore(NamedTuple):
    """A scaler to mean 0 and variance 1, from `fit_z_score`.

    Attributes:
        mean: The mean of each feature.
        scale: The standard deviation of each feature, or 1 if the feature is constant.
        columns: The names of the features if it was fitted to a data frame, or else None.
        remainder: What `mean` loses to rounding if a feature is as far from 0 as a timestamp is,
            or else None.
    """

    mean: Array
    scale: Array

    columns = None
    remainder = None

    def transform(self, x: ArrayLike) -> Array:
        """Scales an array or a data frame, giving `(x - mean) / scale`."""
        return _fitted.transform(_scaled, self, x)

    def inverse(self, y: ArrayLike) -> Array:
        """Undoes `transform`, giving `y * scale + mean`."""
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

    Features on one scale are treated alike by a penalty, and train faster (LeCun et al., 1998,
    https://doi.org/10.1007/3-540-49430-8_2).

    Args:
        x: The training rows, as an array or a data frame. NaN marks a missing value, which is
            skipped.
        weights: A weight for each row. A row of weight 0 has no effect, whatever it holds.
        axis: The axes to pool. `(0, 1, 2)` gives images one mean a channel.

    Returns:
        A `ZScore`, whose `transform` is `(x - mean) / scale`.

    >>> import jaxreg
    >>> print(jaxreg.fit_z_score([[1.0, 5.0], [3.0, 5.0]]).transform([[4.0, 5.0]]))
    [[2. 0.]]
    """
    return _sample.fit(_statistics, x, weights, axis)


def _statistics(sample: _sample.Sample) -> ZScore:
    # In units of a feature's size, its squares neither overflow nor underflow. A rough size will
    # do, and bfloat16, which has the range of float32, lets a GPU find it along with the mean.
    dtype = sample.values.dtype
    rough = jnp.bfloat16 if dtype == jnp.float32 else dtype
    size = abs(sample.values).astype(rough).max(sample.axes, keepdims=True).astype(dtype)
    size = jnp.minimum(size, jnp.finfo(dtype).max)
    pilot, unit = jax.lax.stop_gradient((sample.mean(sample.values), jnp.where(size > 0, size, 1)))
    offsets = jnp.where(sample.weights > 0, sample.values - pilot, 0) / unit
    # The mean of the offsets corrects the rounding error of the first mean. In a constant feature
    # every offset equals that error, so their variance is 0.
    offset, square = sample.mean(offsets), sample.mean(offsets**2)
    constant = square - offset**2 <= 1e-4 * square
    scale = jnp.where(constant, 0, unit * jnp.sqrt(jnp.where(constant, 1, square - offset**2)))
    mean = sample.drop_leading(pilot + unit * offset)
    return ZScore(mean, sample.divisor(scale, sample.rounding / 4 * size))
