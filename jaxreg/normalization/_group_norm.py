"""Group normalization."""

from collections.abc import Hashable, Sequence

import jax
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from jaxreg._core import checks
from jaxreg._core.groups import channels_of, count_groups
from jaxreg.normalization._moments import Pool
from jaxreg.normalization._normalize import normalize
from jaxreg.normalization._running import BatchStats, check_stats


@jax.named_scope("group_norm")
def tracked_group_norm(
    x: ArrayLike,
    stats: BatchStats | None,
    scale: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    *,
    use_running_average: ArrayLike = False,
    momentum: ArrayLike = 0.99,
    num_groups: int = 32,
    epsilon: ArrayLike = 1e-6,
    mask: ArrayLike | None = None,
    reduction_axes: int | Sequence[int] | None = None,
    axis_name: Hashable = None,
    axis_index_groups: Sequence[Sequence[int]] | None = None,
    dtype: DTypeLike | None = None,
) -> tuple[Array, BatchStats | None]:
    """A `group_norm` that keeps running statistics for each group, and can normalize by them.

    Each statistic becomes `momentum * old + (1 - momentum) * new`, where `new` is the average of
    the examples' own means or variances.

    Wu and He, [Group Normalization](https://arxiv.org/abs/1803.08494), 2018. The paper itself
    keeps no statistics.

    Args:
        x: `[batch, ..., channels]`. Integers are taken as float32.
        stats: The running statistics, at first `BatchStats.init(num_groups)`. None tracks nothing.
        scale: One factor for each channel, or None.
        bias: One offset for each channel, or None.
        use_running_average: Normalize by `stats`, and leave them as they are.
        momentum: The share of the old statistics in the new.
        num_groups: The number of groups, which must divide the number of channels.
        epsilon: Added to the variance.
        mask: True where an element counts toward the moments. It broadcasts to `x`.
        reduction_axes: As in `group_norm`.
        axis_name: As in `group_norm`.
        axis_index_groups: As in `group_norm`.
        dtype: The output's dtype, if not that of `x`.

    Returns:
        The output and the new statistics.

    >>> import jax.numpy as jnp, jaxreg
    >>> x, stats = jnp.array([[1.0, 3.0], [5.0, 7.0]]), jaxreg.BatchStats.init(1)
    >>> print(jaxreg.tracked_group_norm(x, stats, num_groups=1, momentum=0.5)[1].mean)
    [2.]
    """
    x = checks.array("x", x)
    channels, last = channels_of(x), x.ndim - 1
    if reduction_axes is None:
        reduction_axes = (*range(1, last), -1)
    axes = checks.axes("reduction_axes", reduction_axes, x.ndim)
    if last not in axes:
        raise ValueError(
            f"reduction_axes={reduction_axes} must include the last axis, which holds the channels."
        )
    num_groups = count_groups(channels, num_groups)
    if stats is None and checks.flag("use_running_average", use_running_average) is not False:
        raise ValueError(
            f"use_running_average={checks.show(use_running_average)} needs running statistics. "
            "Pass stats, or give the layer track_stats=True."
        )
    return normalize(
        x,
        None if stats is None else check_stats(stats, (num_groups,)),
        scale,
        bias,
        features=(last,),
        pool=Pool(axes[:-1], channels // num_groups),
        use_running_average=use_running_average,
        momentum=momentum,
        epsilon=epsilon,
        mask=mask,
        axis_name=axis_name,
        axis_index_groups=axis_index_groups,
        dtype=dtype,
    )


def group_norm(
    x: ArrayLike,
    scale: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    *,
    num_groups: int = 32,
    epsilon: ArrayLike = 1e-6,
    mask: ArrayLike | None = None,
    reduction_axes: int | Sequence[int] | None = None,
    axis_name: Hashable = None,
    axis_index_groups: Sequence[Sequence[int]] | None = None,
    dtype: DTypeLike | None = None,
) -> Array:
    """Normalizes each group of an example's channels by that group's mean and variance.

    The output is `(x - mean) / sqrt(var + epsilon) * scale + bias`. No example depends on another,
    so it suits batches that are too small for batch norm, and is the same at test time.

    Wu and He, [Group Normalization](https://arxiv.org/abs/1803.08494), 2018.

    Args:
        x: `[batch, ..., channels]`. Integers are taken as float32.
        scale: One factor for each channel, or None.
        bias: One offset for each channel, or None.
        num_groups: The number of groups, which must divide the number of channels. One group gives
            layer norm, and a group for each channel gives instance norm.
        epsilon: Added to the variance.
        mask: True where an element counts toward the moments. It broadcasts to `x`.
        reduction_axes: The axes to take moments over, which must include the last. By default they
            are all but the first.
        axis_name: The `shard_map`, `pmap` or `vmap` axes that split a reduced axis.
        axis_index_groups: Subsets of that axis to pool separately, as in `jax.lax.psum`.
        dtype: The output's dtype, if not that of `x`.

    Returns:
        An array of the shape of `x`.

    >>> import jax.numpy as jnp, jaxreg
    >>> print(jaxreg.group_norm(jnp.array([[1.0, 3.0, 10.0, 50.0]]), num_groups=2).round(2))
    [[-1.  1. -1.  1.]]
    """
    return tracked_group_norm(
        x,
        None,
        scale,
        bias,
        num_groups=num_groups,
        epsilon=epsilon,
        mask=mask,
        reduction_axes=reduction_axes,
        axis_name=axis_name,
        axis_index_groups=axis_index_groups,
        dtype=dtype,
    )[0]
