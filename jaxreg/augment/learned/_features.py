"""Noise, interpolation and extrapolation among the codes of an autoencoder.

From DeVries and Taylor, [Dataset Augmentation in Feature Space](https://arxiv.org/abs/1702.05538)
(2017).
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core import bits, checks, dtypes
from jaxreg._core.sharding import inferred
from jaxreg.augment import _batch, _pixels
from jaxreg.augment.learned import _common


@jax.jit
def _add_noise(key: Array, features: Array, strength: Array, stddev: Array | None) -> Array:
    wide = dtypes.widen(features)
    if stddev is None:
        # Padding that holds NaN has no say.
        known = jnp.isfinite(wide)
        count = jnp.maximum(known.sum(0, wide.dtype, keepdims=True), 1)
        mean = jnp.where(known, wide, 0).sum(0, keepdims=True) / count
        variance = (jnp.where(known, wide - mean, 0) ** 2).sum(0, keepdims=True) / count
        # The inner `where` keeps the square root's infinite slope at 0 out of the gradient.
        stddev = jnp.where(variance > 0, jnp.sqrt(jnp.where(variance > 0, variance, 1)), 0)
    noise = bits.normal(bits.words(key, features)).astype(wide.dtype) * stddev.astype(wide.dtype)
    return (wide + _common.weighted(strength, noise)).astype(features.dtype)


@jax.named_scope("feature_noise")
def feature_noise(
    key: Array, features: ArrayLike, strength: ArrayLike = 0.5, *, stddev: ArrayLike | None = None
) -> Array:
    """`features + strength * stddev * N(0, 1)`: noise on the scale of each feature.

    From DeVries and Taylor, [Dataset Augmentation in Feature
    Space](https://arxiv.org/abs/1702.05538) (2017).

    Args:
        key: A PRNG key.
        features: [batch, ...].
        strength: The noise's deviation, as a multiple of the feature's.
        stddev: Each feature's deviation over the training set. By default, that over this batch.

    Returns:
        The noisy features, in the same shape and dtype.

    >>> x = jnp.array([[5.0, 0.0], [5.0, 1.0]])
    >>> (feature_noise(jax.random.key(0), x) == x).tolist()
    [[True, False], [True, False]]
    """
    key, features = checks.key(key), _common.batch("features", features)
    strength = checks.number("strength", strength, 0)
    if stddev is not None:
        deviations = checks.number("stddev", stddev, 0, scalar=False)
        stddev = checks.broadcastable("stddev", deviations, features.shape)
    elif features.shape[0] == 1:
        raise ValueError(
            f"features of shape {features.shape} are one example, which has no spread to scale "
            "the noise by. Pass stddev=training_features.std(0)."
        )
    return _add_noise(key, features, strength, stddev)


@jax.jit
def _step(key: Array, features: Array, neighbors: Array, amount: Array, sign: int) -> Array:
    def pick(key: Array, neighbors: Array) -> Array:
        positions = _batch.positions(
            neighbors.shape[0], _batch.batch_axes(key, (features, neighbors))
        )
        slots = (bits.words_at(key, positions) % np.uint32(neighbors.shape[1])).astype(np.int32)
        return jax.vmap(_pixels.take)(neighbors, slots)

    wide = dtypes.widen(features)
    chosen = inferred(pick, jax.typeof(wide).sharding)(key, neighbors).astype(wide.dtype)
    chosen = jnp.where(jnp.isfinite(chosen), chosen, wide)  # A neighbour may be padding.
    return (wide + sign * _common.weighted(amount, chosen - wide)).astype(features.dtype)


def _move(
    key: Array, features: ArrayLike, neighbors: ArrayLike, amount: ArrayLike, sign: int
) -> Array:
    key, features = checks.key(key), _common.batch("features", features)
    neighbors = checks.array("neighbors", neighbors)
    shape = neighbors.shape
    fits = len(shape) > 1 and shape[1] and shape[:1] + shape[2:] == features.shape
    if not (fits and jnp.issubdtype(neighbors.dtype, jnp.floating)):
        raise ValueError(
            f"neighbors must be floats of shape [batch, k, ...] for features of shape "
            f"{features.shape}, got {checks.show(neighbors)}. Pass their features, as in "
            "features[class_neighbors(features, labels)], or one each as partners[:, None]."
        )
    return _step(key, features, neighbors, amount, sign)


@jax.named_scope("feature_interpolate")
def feature_interpolate(
    key: Array, features: ArrayLike, neighbors: ArrayLike, amount: ArrayLike = 0.5
) -> Array:
    """`x + amount * (neighbor - x)`: moves each example toward one of its neighbours, at random.

    From DeVries and Taylor, [Dataset Augmentation in Feature
    Space](https://arxiv.org/abs/1702.05538) (2017).

    Args:
        key: A PRNG key.
        features: [batch, ...].
        neighbors: [batch, k, ...]: the features at the indices from `class_neighbors`.
        amount: From 0, the example, to 1, its neighbour.

    Returns:
        The moved features, in the same shape and dtype.

    >>> feature_interpolate(jax.random.key(0), [[1.0]], [[[3.0]]], 0.25).tolist()
    [[1.5]]
    """
    return _move(key, features, neighbors, checks.probability("amount", amount), 1)


@jax.named_scope("feature_extrapolate")
def feature_extrapolate(
    key: Array, features: ArrayLike, neighbors: ArrayLike, amount: ArrayLike = 0.5
) -> Array:
    """`x + amount * (x - neighbor)`: moves each example away from one of its neighbours.

    From DeVries and Taylor, [Dataset Augmentation in Feature
    Space](https://arxiv.org/abs/1702.05538) (2017).

    Args:
        key: A PRNG key.
        features: [batch, ...].
        neighbors: [batch, k, ...]: the features at the indices from `class_neighbors`.
        amount: The step, as a multiple of the distance to the neighbour. It may exceed 1.

    Returns:
        The moved features, in the same shape and dtype.

    >>> feature_extrapolate(jax.random.key(0), [[1.0]], [[[3.0]]], 0.25).tolist()
    [[0.5]]
    """
    return _move(key, features, neighbors, checks.number("amount", amount, 0), -1)
