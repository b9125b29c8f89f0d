"""What batch and group normalization share: checks, padding, and the train/eval switch."""

import functools
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

from jaxreg._core import checks, dtypes, sharding
from jaxreg.normalization._moments import Moments, Pool, moments, standardize
from jaxreg.normalization._running import BatchStats, update


class _Layout(NamedTuple):
    """The settings that shape the compiled program, and so are static."""

    features: tuple[int, ...]
    pool: Pool
    dtype: np.dtype
    frozen: bool
    ghost_size: int | None
    unbiased: bool


def normalize(
    x: Array,
    stats: BatchStats | None,
    scale: ArrayLike | None,
    bias: ArrayLike | None,
    *,
    features: tuple[int, ...],
    pool: Pool,
    use_running_average: ArrayLike,
    momentum: ArrayLike,
    epsilon: ArrayLike,
    mask: ArrayLike | None,
    axis_name: Hashable,
    axis_index_groups: Sequence[Sequence[int]] | None,
    dtype: DTypeLike | None,
    ghost_size: int | None = None,
    unbiased: bool = False,
) -> tuple[Array, BatchStats | None]:
    """Checks the arguments that both norms take, then normalizes and updates `stats`."""
    epsilon = checks.number("epsilon", epsilon, 0)
    momentum = checks.probability("momentum", momentum)
    if dtype is None:
        dtype = x.dtype if jnp.issubdtype(x.dtype, jnp.inexact) else np.float32
    dtype, shape, affine = checks.dtype("dtype", dtype), tuple(x.shape[i] for i in features), []
    for name, value, neutral in (("scale", scale, 1.0), ("bias", bias, 0.0)):
        value = per_feature(name, value, neutral, shape, "x", x)
        if jnp.iscomplexobj(value) and not jnp.issubdtype(dtype, jnp.complexfloating):
            raise TypeError(
                f"{name} is {checks.show(value)}, but the output is real. Pass dtype=jnp.complex64."
            )
        affine.append(value)
    if mask is not None:
        mask, valid = checks.mask("mask", mask, x.shape)
        # An invalid mask makes `x` NaN, and must not then hide it as padding.
        x, mask = checks.poison(x, valid), mask if valid is True else mask | ~valid
    if checks.is_traced(momentum):
        epsilon = checks.poison(epsilon, ~jnp.isnan(momentum))
    running = checks.flag("use_running_average", use_running_average)
    frozen, switch = (running, None) if isinstance(running, bool) else (False, running)
    # A model that trains under a map is often evaluated outside it.
    pool = pool if frozen else _on_devices(pool, axis_name, axis_index_groups)
    layout = _Layout(features, pool, dtype, frozen, ghost_size, unbiased)
    return _compiled(layout, x, stats, *affine, switch, momentum, epsilon, mask)


def per_feature(
    name: str, value: Any, neutral: float, shape: tuple[int, ...], of: str, array: Array
) -> Array | np.ndarray:
    """A value for each feature of `array`, whose name is `of`. None gives `neutral` for each."""
    result = np.full(shape, neutral, np.float32) if value is None else checks.array(name, value)
    if result.shape != shape:
        raise ValueError(
            f"{name} has shape {result.shape}, but {of} of shape {array.shape} has {shape} "
            "features. Pass one value for each feature."
        )
    return result


def _on_devices(pool: Pool, axis_name: Hashable, groups: Sequence[Sequence[int]] | None) -> Pool:
    sharding.axis_size(axis_name)  # This refuses a name that no enclosing map binds.
    try:
        listed = None if groups is None else tuple(tuple(map(int, group)) for group in groups)
    except (TypeError, ValueError) as error:
        raise TypeError(
            "axis_index_groups must be lists of indices, such as [[0, 1], [2, 3]], got "
            f"{checks.show(groups)}."
        ) from error
    return pool._replace(axis_name=sharding.names(axis_name), axis_index_groups=listed)


@functools.partial(jax.jit, static_argnums=0)
def _compiled(
    layout: _Layout, x: Array, stats: BatchStats | None, *others: Array | None
) -> tuple[Array, BatchStats | None]:
    # The statistics must keep their sharding, or they could not be carried through a loop.
    kept = jax.tree.map(lambda a: sharding.laid_out(x, *sharding.spec(a)), (x, stats))
    return sharding.inferred(functools.partial(_normalize, layout), kept)(x, stats, *others)


def _normalize(
    layout: _Layout,
    x: Array,
    stats: BatchStats | None,
    scale: Array,
    bias: Array,
    switch: Array | None,
    momentum: Array,
    epsilon: Array,
    mask: Array | None,
) -> tuple[Array, BatchStats | None]:
    """The computation. `switch` is `use_running_average` if that is traced, and else None."""
    features, pool, shape, devices = layout.features, layout.pool, x.shape, Pool(())
    wide = np.promote_types(dtypes.wide(x.dtype), dtypes.wide(layout.dtype))
    if wide != dtypes.wide(x.dtype) or not jnp.issubdtype(x.dtype, jnp.inexact):
        x = x.astype(wide)
    if layout.ghost_size and not layout.frozen:
        # Each ghost batch is a pool. The devices share only the running statistics.
        x = x.reshape(shape[0] // layout.ghost_size, layout.ghost_size, *shape[1:])
        if mask is not None:
            mask = mask[None] if mask.shape[0] == 1 else mask.reshape(x.shape[:2] + mask.shape[1:])
        features, devices = tuple(axis + 1 for axis in features), pool
        pool = Pool(tuple(axis + 1 for axis in pool.axes))
    others = tuple(axis for axis in range(x.ndim) if axis not in features)

    def spread(value: Array, dtype: DTypeLike) -> Array:
        return jnp.expand_dims(value.astype(dtype), others)

    # Padding may hold NaN, which would reach every gradient as 0 * NaN.
    usable = True if mask is None else mask | jnp.isfinite(x)
    x, epsilon = x if mask is None else jnp.where(usable, x, 0), dtypes.real(epsilon, wide)
    if stats is None:
        by = moments(pool, x, mask)
    else:
        mean, var = spread(stats.mean, wide), spread(stats.var.real, epsilon.dtype)
        by = running = Moments(mean, jnp.zeros_like(mean), var, size=jnp.zeros_like(var))
        if not layout.frozen:
            by = moments(pool, x if switch is None else jnp.where(switch, 0, x), mask)
            if switch is not None:
                by = jax.tree.map(functools.partial(jnp.where, switch), running, by)
            stats = update(stats, by, devices._replace(axes=others), momentum, layout.unbiased)
    pools = [1 if axis in pool.axes else size for axis, size in enumerate(x.shape)]
    scale, bias = (lax.broadcast_in_dim(a.astype(wide), pools, features) for a in (scale, bias))
    y = standardize(pool, x, by, scale, bias, epsilon)
    y = y if mask is None else jnp.where(usable, y, 0)
    return y.astype(layout.dtype).reshape(shape), stats
