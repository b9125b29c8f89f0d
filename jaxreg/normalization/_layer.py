"""What batch and group normalization share: checks, running statistics, the train/eval switch."""

import functools
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

from jaxreg._core import checks, dtypes, moments
from jaxreg._core.moments import Moments, Pool
from jaxreg._core.sharding import axis_size


class BatchStats(NamedTuple):
    """Running mean and biased variance, as in Flax's `batch_stats` collection."""

    mean: Array
    var: Array

    @classmethod
    def init(cls, shape: int | Sequence[int]) -> "BatchStats":
        """Mean 0 and variance 1 in float32, for this many features or groups."""
        shape = [checks.integer("shape", n, 0) for n in (shape if np.ndim(shape) else [shape])]  # pyright: ignore[reportGeneralTypeIssues]
        return cls(jnp.zeros(shape, np.float32), jnp.ones(shape, np.float32))


def make_pool(
    axes: tuple[int, ...],
    group_size: int,
    axis_name: Hashable,
    axis_index_groups: Sequence[Sequence[int]] | None,
) -> Pool:
    """A hashable `Pool`, from the lists that users pass."""
    axis_size(axis_name)
    if axis_index_groups is not None and np.ndim(axis_index_groups) != 2:
        raise TypeError(
            f"axis_index_groups must be lists of indices, such as [[0, 1], [2, 3]], got "
            f"{checks.show(axis_index_groups)}."
        )
    groups = None if axis_index_groups is None else tuple(map(tuple, axis_index_groups))
    return Pool(axes, group_size, axis_name, groups)


def check_stats(stats: BatchStats, shape: tuple[int, ...]) -> BatchStats:
    """The running statistics as JAX arrays, which must have this shape."""
    if not isinstance(stats, tuple) or len(stats) != 2:
        raise TypeError(
            f"stats must be a BatchStats, got {checks.show(stats)}. Start from "
            f"BatchStats.init({shape})."
        )
    stats = BatchStats(*(checks.floats("stats", value, complex_ok=True) for value in stats))
    if not stats.mean.shape == stats.var.shape == shape:
        raise ValueError(
            f"stats has shapes {stats.mean.shape} and {stats.var.shape}, but x needs {shape}. "
            f"Check which axis of x holds the features, or use BatchStats.init({shape})."
        )
    return stats


def normalize(
    x: Array,
    scale: ArrayLike | None,
    bias: ArrayLike | None,
    *,
    features: tuple[int, ...],
    pool: Pool,
    epsilon: ArrayLike,
    mask: ArrayLike | None,
    dtype: DTypeLike | None,
    stats: BatchStats | None = None,
    use_running_average: ArrayLike = False,
    momentum: ArrayLike = 1.0,
) -> tuple[Array, BatchStats | None]:
    """Checks the arguments that both norms take, then normalizes and updates `stats`."""
    checks.number("epsilon", epsilon, 0)
    checks.probability("momentum", momentum)
    shape = tuple(x.shape[axis] for axis in features)
    if dtype is None:
        dtype = x.dtype if jnp.issubdtype(x.dtype, jnp.inexact) else np.float32
    dtype, affine = checks.dtype("dtype", dtype), []
    for name, value, neutral in (("scale", scale, 1.0), ("bias", bias, 0.0)):
        value = np.full(shape, neutral, np.float32) if value is None else checks.array(name, value)
        if value.shape != shape:
            raise ValueError(
                f"{name} has shape {value.shape}, but x of shape {x.shape} has {shape} features. "
                "Pass one value for each feature."
            )
        if jnp.iscomplexobj(value) and not jnp.issubdtype(dtype, jnp.complexfloating):
            raise TypeError(
                f"{name} is {checks.show(value)}, but the output is real. Pass dtype=jnp.complex64."
            )
        affine.append(value)
    if mask is not None:
        mask = checks.mask("mask", mask, x.shape)[0]
    running = checks.flag("use_running_average", use_running_average)
    known, traced = (running, None) if isinstance(running, bool) else (False, running)
    layout = features, pool, dtype, known
    return _normalize(*layout, traced, x, *affine, epsilon, mask, stats, momentum)


@functools.partial(jax.jit, static_argnums=(0, 1, 2, 3))
def _normalize(
    features: tuple[int, ...],
    pool: Pool,
    dtype: np.dtype,
    running: bool,
    traced_running: Array | None,
    x: Array,
    scale: Array,
    bias: Array,
    epsilon: Array,
    mask: Array | None,
    stats: BatchStats | None,
    momentum: Array,
) -> tuple[Array, BatchStats | None]:
    wide = np.promote_types(dtypes.wide(x.dtype), dtypes.wide(dtype))
    if wide != dtypes.wide(x.dtype) or not jnp.issubdtype(x.dtype, jnp.inexact):
        x = x.astype(wide)
    others = tuple(axis for axis in range(x.ndim) if axis not in features)
    scale, bias = (jnp.expand_dims(value.astype(wide), others) for value in (scale, bias))
    epsilon = epsilon.astype(jnp.finfo(wide).dtype)

    def by_running(stats: BatchStats) -> Array:
        mean, var = stats.mean.astype(wide), stats.var.astype(epsilon.dtype)
        if pool.group_size > 1:
            mean, var = (jnp.repeat(value, pool.group_size) for value in (mean, var))
        mean, var = (jnp.expand_dims(value, others) for value in (mean, var))
        return moments.apply(x, mean, var, scale, bias, epsilon).astype(dtype)

    if stats is not None and running:
        return by_running(stats), stats
    y, batch = moments.standardize(pool, dtype, x, scale, bias, epsilon, mask)
    if stats is None:
        return y, None
    if traced_running is not None:
        y = jnp.where(traced_running, by_running(stats), y)
        batch = batch._replace(size=jnp.where(traced_running, 0, batch.size))
    return y, _update(stats, lax.stop_gradient(batch), others, pool.group_size, momentum)


def _update(
    stats: BatchStats, batch: Moments, others: tuple[int, ...], group_size: int, momentum: Array
) -> BatchStats:
    """Moves toward the average over the pools that held data, and stays put if none did."""
    seen = jnp.broadcast_to(batch.size > 0, batch.var.shape)
    pools = seen.sum(others, batch.var.dtype)[..., ::group_size]
    momentum = momentum.astype(batch.var.dtype)

    def move(old: Array, new: Array) -> Array:
        new = jnp.where(seen, new, 0).sum(others)[..., ::group_size] / jnp.maximum(pools, 1)
        moved = momentum * old.astype(new.dtype) + (1 - momentum) * new
        dtype = moved.dtype if jnp.iscomplexobj(moved) else old.dtype
        # Over Explicit mesh axes, `where` needs one sharding for all three, which adding gives.
        zeros = jnp.zeros_like(moved, dtype)
        held = pools + zeros.real.astype(pools.dtype) > 0
        moved = jnp.where(held, moved.astype(dtype), zeros + old.astype(dtype))
        # Statistics that came in replicated go out so, or they could not be a loop's carry.
        sharding = jax.typeof(moved).sharding
        if any(sharding.spec):
            moved = jax.sharding.reshard(moved, sharding.update(spec=jax.typeof(old).sharding.spec))
        return moved

    return BatchStats(move(stats.mean, batch.mean), move(stats.var, batch.var))
