"""Batch normalization."""

from collections.abc import Hashable, Sequence

import jax
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from jaxreg._core import checks
from jaxreg.normalization._moments import Pool
from jaxreg.normalization._normalize import normalize
from jaxreg.normalization._running import BatchStats, check_stats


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
    ghost_size: int | None = None,
    unbiased: bool = False,
) -> tuple[Array, BatchStats]:
    """Normalizes each feature by its mean and variance over the batch.

    The output is `(x - mean) / sqrt(var + epsilon) * scale + bias`. Each running statistic becomes
    `momentum * old + (1 - momentum) * new`, and those stand in for the batch's at test time.

    Ioffe and Szegedy, [Batch Normalization](https://arxiv.org/abs/1502.03167), 2015. Ghost batches
    are from Hoffer, Hubara and Soudry, [Train longer, generalize better](https://arxiv.org/abs/1705.08741),
    2017.

    Args:
        x: The input. Integers are taken as float32.
        stats: The running statistics, at first `BatchStats.init(features)`.
        scale: One factor for each feature, or None.
        bias: One offset for each feature, or None.
        use_running_average: Normalize by `stats`, and leave them as they are.
        momentum: The share of the old statistics in the new.
        epsilon: Added to the variance.
        axis: The feature axis or axes. Moments are taken over all others.
        mask: True where an element counts toward the moments. It broadcasts to `x`.
        axis_name: The `shard_map`, `pmap` or `vmap` axes to pool over, weighted by count.
            Under plain `jit` a sharded batch is pooled without it.
        axis_index_groups: Subsets of that axis to pool separately, as in `jax.lax.psum`.
        dtype: The output's dtype, if not that of `x`.
        ghost_size: In training, normalize each run of this many examples by its own moments. The
            running statistics follow the average of the runs, on all the devices of `axis_name`.
        unbiased: Track the variance times `n / (n - 1)`, as PyTorch does. The output of a training
            step is the same.

    Returns:
        The output, and the new statistics in at least float32. A feature with no unmasked element
        keeps its old ones.

    >>> import jax.numpy as jnp, jaxreg
    >>> x = jnp.array([[1.0], [3.0]])
    >>> y, stats = jaxreg.batch_norm(x, jaxreg.BatchStats.init(1), momentum=0.5)
    >>> print(y.round(2).ravel(), stats.mean)
    [-1.  1.] [1.]
    """
    x = checks.array("x", x)
    features = checks.axes("axis", axis, x.ndim)
    others = tuple(i for i in range(x.ndim) if i not in features)
    if ghost_size is not None:
        ghost_size = checks.integer("ghost_size", ghost_size)
        training = checks.flag("use_running_average", use_running_average) is not True
        if 0 not in others or (training and x.shape[0] % ghost_size != 0):
            raise ValueError(
                f"ghost_size={ghost_size} must divide the batch, on the first axis of x, got shape "
                f"{x.shape} with axis={axis}. Choose a divisor, or pad the batch and pass a mask."
            )
    y, new = normalize(
        x,
        check_stats(stats, tuple(x.shape[i] for i in features)),
        scale,
        bias,
        features=features,
        pool=Pool(others),
        use_running_average=use_running_average,
        momentum=momentum,
        epsilon=epsilon,
        mask=mask,
        axis_name=axis_name,
        axis_index_groups=axis_index_groups,
        dtype=dtype,
        ghost_size=ghost_size,
        unbiased=checks.boolean("unbiased", unbiased),
    )
    assert new is not None
    return y, new
