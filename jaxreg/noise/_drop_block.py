"""DropBlock."""

import functools
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.ndimage import map_coordinates
from jax.sharding import PartitionSpec
from jax.typing import ArrayLike

from jaxreg._core import bits, checks, cpu, sharding
from jaxreg._core.sharding import AxisName
from jaxreg.noise._common import check_rank, gain, scale_kept, switch

_STEPS = 4096
_HIGHEST = 1 - 2.0**-24  # The last float32 below 1.


def _slopes(sizes: tuple[int, ...], block: tuple[int, ...]) -> np.ndarray:
    """A table of `t / u`, where `1 - exp(-t)` is the seed rate that drops `1 - exp(-u)` of units.

    A unit that blocks at `n` places would cover survives with probability `exp(-n t)`. The log of
    the mean of that over the units is convex in `t`, so Newton's method converges from 0. The
    entries are evenly spaced in `sqrt(u)`.
    """
    # Each value of `n`, and the share of the units that have it.
    n, shares = np.ones(1), np.ones(1)
    for size, side in zip(sizes, block, strict=True):
        cover = np.convolve(np.ones(size - side + 1), np.ones(side))
        counts, units = np.unique(cover, return_counts=True)
        n, same = np.unique(np.outer(n, counts).ravel(), return_inverse=True)
        shares = np.bincount(same, np.outer(shares, units / len(cover)).ravel())
    u = -np.log1p(-_HIGHEST) * np.linspace(0, 1, _STEPS + 1).clip(1e-4) ** 2
    t = np.zeros_like(u)
    for _ in range(12):
        surviving = shares * np.exp(-n * t[:, None])
        t += (np.log(surviving.sum(1)) + u) * surviving.sum(1) / (n * surviving).sum(1)
    return (t / u).astype(np.float32)


def _seed_rate(rate: Array, sizes: tuple[int, ...], block: tuple[int, ...]) -> Array:
    """The probability of a block at each place where one fits, so that `rate` of units drop.

    It is read from a table, since solving for a traced rate would take a kernel at each step.
    """
    rate = lax.stop_gradient(rate).astype(np.float32)
    u = -jnp.log1p(-jnp.minimum(rate, _HIGHEST))
    place = _STEPS * jnp.sqrt(u / -math.log1p(-_HIGHEST))
    slope = map_coordinates(_slopes(sizes, block), [place], order=1, mode="nearest")
    return jnp.where(rate < 1, -jnp.expm1(-u * slope), 1)


@functools.partial(jax.jit, static_argnames=("block", "shared", "axis_name"))
def _drop(
    key: Array,
    x: Array,
    rate: Array,
    *,
    block: tuple[int, ...],
    shared: tuple[int, ...],
    axis_name: AxisName,
) -> Array:
    sizes = x.shape[1:-1]

    def drop(key: Array, x: Array, rate: Array) -> Array:
        places = x[:, *(slice(size - side + 1) for size, side in zip(sizes, block, strict=True))]
        keep = bits.keep_like(key, places, _seed_rate(rate, sizes, block), shared, axis_name)
        dropped = _spread((~keep).astype(np.uint8), (1, *block, 1))
        return scale_kept(dropped == 0, x, gain(rate, x.dtype))

    return sharding.inferred(drop, jax.typeof(x).sharding)(key, x, rate)


@cpu.axis_by_axis
def _spread(seeds: Array, window: Sequence[int]) -> Array:
    """Extends each 1 over a window, so that each axis grows by the window's side less 1."""
    padding = [(side - 1, side - 1) for side in window]
    return lax.reduce_window(seeds, np.uint8(0), lax.max, window, [1] * seeds.ndim, padding)


@jax.named_scope("drop_block")
def drop_block(
    key: Array | None,
    x: ArrayLike,
    rate: ArrayLike,
    *,
    block_size: int | Sequence[int] = 7,
    shared_channels: bool = False,
    deterministic: ArrayLike = False,
    axis_name: AxisName = None,
) -> Array:
    """Zeroes whole blocks of each feature map, and divides the rest by `1 - rate`.

    Neighbouring units of a convolution's output say much the same, so a region must go for anything
    to be hidden. Blocks lie wholly inside the map. The paper's estimate of how many to draw ignores
    their overlap. Here it is allowed for, so the expected share of dropped units is `rate`, and
    the scale need not depend on the batch.

    Ghiasi et al., [DropBlock: A regularization method for convolutional
    networks](https://arxiv.org/abs/1810.12890), 2018.

    Args:
        key: A PRNG key. It may be None if `deterministic` is True.
        x: `[batch, *spatial, channels]`, with 1, 2 or 3 spatial axes.
        rate: The share of units to drop.
        block_size: A block's side, or one for each spatial axis. It is clamped to the map.
        shared_channels: Drop the same blocks in all of an example's channels, as timm does.
        deterministic: Return `x`, as at test time.
        axis_name: As in `dropout`. It may split the batch and the channels only.

    Returns:
        An array like `x`.

    >>> import jax, jax.numpy as jnp, jaxreg
    >>> y = jaxreg.drop_block(jax.random.key(0), jnp.ones((1, 12, 1)), 0.2, block_size=3)
    >>> print(y.ravel())
    [1.25 0.   0.   0.   1.25 1.25 1.25 1.25 1.25 0.   0.   0.  ]
    """
    x = checks.floats("x", x)
    rate = checks.probability("rate", rate)
    check_rank(x, "[batch, *spatial, channels] with 1, 2 or 3 spatial axes", 3, 5)
    sizes = x.shape[1:-1]
    sides = tuple(block_size) if np.ndim(block_size) else (block_size,) * len(sizes)  # pyright: ignore[reportArgumentType]
    if len(sides) != len(sizes):
        raise ValueError(
            f"block_size={block_size} does not fit the spatial shape {sizes}. Give one integer, "
            "or one for each spatial axis."
        )
    if isinstance(axis_name, PartitionSpec) and any(tuple(axis_name)[1 : x.ndim - 1]):
        raise ValueError(
            f"axis_name={axis_name} splits a spatial axis, across which blocks would be cut. Shard "
            "only the batch and the channels, or call drop_block outside shard_map."
        )
    sides = [checks.integer("block_size", side) for side in sides]
    shared = (x.ndim - 1,) if checks.boolean("shared_channels", shared_channels) else ()

    def training(key: Array) -> Array:
        if any(map(jax.export.is_symbolic_dim, sizes)):
            raise ValueError(
                f"x has the symbolic spatial shape {sizes}, but the rate of blocks depends on it. "
                "Export with a fixed map size, or with deterministic=True."
            )
        block = tuple(map(min, sides, sizes))
        if 0 in x.shape:
            return x
        return _drop(key, x, rate, block=block, shared=shared, axis_name=axis_name)

    return switch(key, rate, deterministic, x, training)
