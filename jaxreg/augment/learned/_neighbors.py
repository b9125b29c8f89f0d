"""The nearest neighbours of each example within its class."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxreg._core import checks, dtypes
from jaxreg._core.sharding import inferred, laid_out
from jaxreg.augment import _inputs
from jaxreg.augment.learned import _common

_DISTANCES_AT_ONCE = 2**22


def _search(features: Array, labels: Array, k: int) -> Array:
    count = len(features)
    points = dtypes.widen(lax.stop_gradient(features)).reshape(count, -1)
    finite = jnp.isfinite(points).all(1)
    points = jnp.where(finite[:, None], points, 0)
    # Distances come from one matrix product, which cancels badly far from the origin. Only those
    # within a class matter, so each class is moved there.
    classes = jnp.unique(labels, size=count, return_inverse=True)[1]
    sizes = jax.ops.segment_sum(finite.astype(points.dtype), classes, count)
    points -= jax.ops.segment_sum(points, classes, count)[classes] / sizes[classes, None].clip(1)
    squares, positions = (points**2).sum(1), jnp.arange(count, dtype=np.int32)

    def nearest(row: Array) -> Array:
        allowed = (classes == classes[row]) & (positions != row) & finite & finite[row]
        closeness = 2 * jnp.matmul(points, points[row], precision="highest") - squares
        order = lax.top_k(jnp.where(allowed, closeness, -np.inf), min(k, count))[1]
        found = allowed.sum(dtype=np.int32)
        return jnp.where(found > 0, order[jnp.arange(k, dtype=np.int32) % found.clip(1)], row)

    return lax.map(nearest, positions, batch_size=min(count, max(1, _DISTANCES_AT_ONCE // count)))


@functools.partial(jax.jit, static_argnames="k")
def _sharded_search(features: Array, labels: Array, k: int) -> Array:
    return inferred(functools.partial(_search, k=k), laid_out(features))(features, labels)


@jax.named_scope("class_neighbors")
def class_neighbors(features: ArrayLike, labels: ArrayLike, k: int = 10) -> Array:
    """The indices of each example's `k` nearest others of the same class, nearest first.

    Distances are Euclidean. The search is exact: its time grows as the square of the number of
    examples, and its memory in proportion. Run it once, on the codes of the whole training set.

    Where a class has fewer than `k` others, they repeat. An example that is alone in its class, or
    is not finite, has only itself.

    They are the partners that `feature_interpolate` and `feature_extrapolate` take, as in [DeVries
    and Taylor](https://arxiv.org/abs/1702.05538) (2017).

    Args:
        features: [examples, ...].
        labels: An integer for each example.
        k: The number of neighbours.

    Returns:
        int32 of shape [examples, k].

    >>> class_neighbors([[0.0], [1.0], [5.0], [0.1]], [7, 7, 7, 2], k=2).tolist()
    [[1, 2], [0, 2], [1, 0], [3, 3]]
    """
    features, k = _common.batch("features", features), checks.integer("k", k)
    labels = _inputs.labels(labels, len(features))
    if labels.ndim > 1 or jnp.issubdtype(labels.dtype, jnp.inexact):
        raise TypeError(
            f"labels must be one integer for each example, got {checks.show(labels)}. Convert "
            "them with labels.astype(int), or one-hot rows with labels.argmax(-1)."
        )
    if not len(features):
        return jnp.zeros((0, k), np.int32)
    return _sharded_search(features, labels, k)
