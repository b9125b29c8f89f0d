"""Running statistics."""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxreg._core import checks, dtypes
from jaxreg.normalization._moments import Moments, Pool


class BatchStats(NamedTuple):
    """The running mean and variance, as in Flax's `batch_stats` collection.

    Attributes:
        mean: The running mean of each feature, or of each group.
        var: The running variance of each.

    >>> import jaxreg
    >>> print(*jaxreg.BatchStats.init(2))
    [0. 0.] [1. 1.]
    """

    mean: Array
    var: Array

    @classmethod
    def init(cls, shape: int | Sequence[int]) -> "BatchStats":
        """Returns a mean of 0 and a variance of 1 in float32, for this many features or groups."""
        shape = [checks.integer("shape", n, 0) for n in (shape if np.ndim(shape) else [shape])]  # pyright: ignore[reportGeneralTypeIssues]
        return cls(jnp.zeros(shape, np.float32), jnp.ones(shape, np.float32))


def check_stats(stats: BatchStats, shape: tuple[int, ...], of: str = "x") -> BatchStats:
    """The running statistics as JAX arrays, which must have this shape."""
    is_pair = isinstance(stats, tuple) and len(stats) == 2
    fix = f"Start from BatchStats.init({shape})."
    checks.require_type(is_pair, "stats must be a BatchStats", stats, fix)
    stats = BatchStats(*(checks.floats("stats", value, complex_ok=True) for value in stats))
    if not stats.mean.shape == stats.var.shape == shape:
        raise ValueError(
            f"stats has shapes {stats.mean.shape} and {stats.var.shape}, but {of} needs {shape}. "
            f"Check which axis of {of} holds the features, or use BatchStats.init({shape})."
        )
    return stats


def update(
    stats: BatchStats, batch: Moments, over: Pool, momentum: Array, unbiased: bool
) -> BatchStats:
    """Moves the statistics toward the batch's moments, averaged `over` these axes and devices.

    Empty pools do not count, and a feature that has no other keeps its statistics.
    The result is in at least float32: in bfloat16, a step of 1% would be lost to rounding.
    """
    mean, var, size = lax.stop_gradient((batch.mean, batch.var, batch.size))
    var = var * (size / jnp.maximum(size - 1, 1)) if unbiased else var
    sums = [value.sum(over.axes, where=size > 0) for value in (mean, var, jnp.ones_like(var))]
    *sums, pools = over.across_devices(*sums) if over.axis_name else sums

    def move(old: Array, total: Array) -> Array:
        dtype = total.dtype if jnp.iscomplexobj(total) else dtypes.wide(old.dtype)
        new = (total / jnp.maximum(pools, 1).astype(total.dtype)).astype(dtype)
        old, kept = old.astype(dtype), dtypes.real(momentum, dtype)
        moved = kept.astype(dtype) * old + (1 - kept).astype(dtype) * new
        # Once its steps are below rounding, the average would stop short of a constant channel,
        # and the tiny variance there would magnify the gap.
        arrived = (1 - kept) * abs(new - old) < jnp.finfo(dtype).eps * abs(old)
        return jnp.where((pools == 0) | (kept == 1), old, jnp.where(arrived, new, moved))

    return BatchStats(*map(move, stats, sums))
