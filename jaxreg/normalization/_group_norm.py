"""Group normalization."""

from collections.abc import Hashable, Sequence

import jax
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from jaxreg._core import checks
from jaxreg.normalization._layer import BatchStats, check_stats, make_pool, normalize


def channels_of(x: Array) -> int:
    """The length of the last axis, which must hold at least one channel."""
    if not x.ndim or not x.shape[-1]:
        raise ValueError(f"x must be [batch, ..., channels], got shape {x.shape}.")
    return x.shape[-1]


def count_groups(channels: int, num_groups: int | None, group_size: int | None = None) -> int:
    """The number of groups, from either of the two ways in which Flax's layers give it."""
    if (num_groups is None) == (group_size is None):
        raise ValueError(
            f"Either num_groups or group_size must be given, got {num_groups} and {group_size}. "
            "To use group_size, pass num_groups=None."
        )
    name, given = ("num_groups", num_groups) if group_size is None else ("group_size", group_size)
    given = checks.integer(name, given)
    if channels % given:
        raise ValueError(
            f"{name}={given} does not divide the {channels} channels on the last axis of x. "
            "Choose a divisor, and keep the channels last."
        )
    return given if group_size is None else channels // given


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
    """`group_norm` that keeps running moments for each group, and can normalize by them.

    `stats` starts as `BatchStats.init(num_groups)`, and moves toward the average of the examples'
    moments. With None, nothing is tracked. `use_running_average` and `momentum` are as in
    `batch_norm`, and the other arguments as in `group_norm`.

    Returns:
        The output and the new statistics.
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
        scale,
        bias,
        features=(last,),
        pool=make_pool(axes[:-1], channels // num_groups, axis_name, axis_index_groups),
        epsilon=epsilon,
        mask=mask,
        dtype=dtype,
        stats=None if stats is None else check_stats(stats, (num_groups,)),
        use_running_average=use_running_average,
        momentum=momentum,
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
    """`(x - mean) / sqrt(var + epsilon) * scale + bias`, by each example's groups of channels.

    Wu and He, "Group Normalization", 2018.

    Args:
        x: `[batch, ..., channels]`. Integers are taken as float32.
        scale: One factor for each channel, or None.
        bias: One offset for each channel, or None.
        num_groups: Divides the channels: 1 is layer norm, and `channels` is instance norm.
        epsilon: Added to the variance.
        mask: True where an element counts toward the moments. Broadcasts to `x`.
        reduction_axes: The axes to take moments over, the last among them; by default all but 0.
        axis_name: The `shard_map`, `pmap` or `vmap` axes that split a reduced axis.
        axis_index_groups: Subsets of that axis to pool separately, as in `jax.lax.psum`.
        dtype: The output's dtype, if not that of `x`.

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
