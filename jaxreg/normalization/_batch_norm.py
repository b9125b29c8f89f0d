"""Batch normalization."""

from collections.abc import Hashable, Sequence

import jax
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from jaxreg._core import checks
from jaxreg.normalization._layer import BatchStats, check_stats, make_pool, normalize


@jax.named_scope("batch_norm")
def batch_norm(
    x: ArrayLike,
    stats: BatchStats,
    scale: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    *,
    use_running_average: ArrayLike = False,
    momentum: ArrayLike = 0.99,
    epsilon: ArrayLike = 1e-5,
    axis: int | Sequence[int] = -1,
    mask: ArrayLike | None = None,
    axis_name: Hashable = None,
    axis_index_groups: Sequence[Sequence[int]] | None = None,
    dtype: DTypeLike | None = None,
) -> tuple[Array, BatchStats]:
    """`(x - mean) / sqrt(var + epsilon) * scale + bias`, by each feature's moments over the batch.

    Ioffe and Szegedy, "Batch Normalization", 2015.

    Args:
        x: The input. Integers are taken as float32.
        stats: The running statistics, at first `BatchStats.init(features)`.
        scale: One factor for each feature, or None.
        bias: One offset for each feature, or None.
        use_running_average: Normalize by `stats`, and leave them as they are.
        momentum: The share of the old statistics in the new.
        epsilon: Added to the variance.
        axis: The feature axis or axes. Moments are taken over all others.
        mask: True where an element counts toward the moments. Broadcasts to `x`.
        axis_name: The `shard_map`, `pmap` or `vmap` axes to pool over, weighted by count.
            Under plain `jit` a sharded batch is pooled without it.
        axis_index_groups: Subsets of that axis to pool separately, as in `jax.lax.psum`.
        dtype: The output's dtype, if not that of `x`.

    Returns:
        The output and the new statistics. A feature with no unmasked element keeps its old ones.

    >>> import jax.numpy as jnp, jaxreg
    >>> x = jnp.array([[1.0], [3.0]])
    >>> y, stats = jaxreg.batch_norm(x, jaxreg.BatchStats.init(1), momentum=0.5)
    >>> print(y.round(2).ravel(), stats.mean)
    [-1.  1.] [1.]
    """
    x = checks.array("x", x)
    features = checks.axes("axis", axis, x.ndim)
    others = tuple(i for i in range(x.ndim) if i not in features)
    y, new = normalize(
        x,
        scale,
        bias,
        features=features,
        pool=make_pool(others, 1, axis_name, axis_index_groups),
        epsilon=epsilon,
        mask=mask,
        dtype=dtype,
        stats=check_stats(stats, tuple(x.shape[i] for i in features)),
        use_running_average=use_running_average,
        momentum=momentum,
    )
    assert new is not None
    return y, new
