"""DropBlock."""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import PartitionSpec
from jax.typing import ArrayLike

from jaxreg._core import bits, checks
from jaxreg._core.sharding import AxisName
from jaxreg.noise._common import gain, scale_kept, switch


def _seed_rate(rate: Array, sizes: tuple[int, ...], block: tuple[int, ...]) -> Array:
    """The probability of a block at each place where one fits, so that `rate` of units drop.

    A unit that `n` places cover survives with probability `exp(-n t)`, where `1 - exp(-t)` is the
    seed rate. The log of the mean of that is convex in `t`, so Newton's method converges from 0.
    """
    covers = [
        np.convolve(np.ones(size - side + 1), np.ones(side))
        for size, side in zip(sizes, block, strict=True)
    ]
    n, units = np.unique(functools.reduce(np.multiply.outer, covers), return_counts=True)
    n, shares = n.astype(np.float32), (units / units.sum()).astype(np.float32)
    rate = lax.stop_gradient(rate).astype(np.float32)
    target = jnp.log1p(-jnp.minimum(rate, 1 - 2.0**-24))

    def step(_: int, t: Array) -> Array:
        surviving = shares * jnp.exp(-n * t)
        # Each form of the logarithm is exact at one end of the range of rates.
        level = jnp.where(
            rate < 0.5, jnp.log1p((shares * jnp.expm1(-n * t)).sum()), jnp.log(surviving.sum())
        )
        return t + (level - target) * surviving.sum() / (n * surviving).sum()

    return jnp.where(rate < 1, -jnp.expm1(-lax.fori_loop(0, 12, step, jnp.zeros_like(rate))), 1)


@functools.partial(jax.jit, static_argnames=("block", "axis_name"))
def _drop(
    key: Array, x: Array, rate: Array, *, block: tuple[int, ...], axis_name: AxisName
) -> Array:
    sizes = x.shape[1:-1]
    places = x[:, *(slice(size - side + 1) for size, side in zip(sizes, block, strict=True))]
    keep = bits.keep_like(key, places, _seed_rate(rate, sizes, block), (), axis_name)
    dropped = (~keep).astype(np.uint8)
    for axis, side in enumerate(block, start=1):
        dropped = _spread(dropped, axis, side)
    return scale_kept(dropped == 0, x, gain(rate, x.dtype))


def _spread(seeds: Array, axis: int, side: int) -> Array:
    """Extends each 1 over `side` places along an axis, which grows by `side - 1`."""
    window = [side if i == axis else 1 for i in range(seeds.ndim)]
    padding = [(n - 1, n - 1) for n in window]
    return lax.reduce_window(seeds, np.uint8(0), lax.max, window, [1] * seeds.ndim, padding)


@jax.named_scope("drop_block")
def drop_block(
    key: Array | None,
    x: ArrayLike,
    rate: ArrayLike,
    *,
    block_size: int | Sequence[int] = 7,
    deterministic: ArrayLike = False,
    axis_name: AxisName = None,
) -> Array:
    """Zeroes whole blocks of each feature map, and divides the rest by `1 - rate`.

    Ghiasi et al., "DropBlock: A regularization method for convolutional networks", 2018. Blocks
    lie wholly inside the map. Unlike the paper's estimate, their rate here counts overlaps, so
    the expected share of dropped units is `rate`, and the scale need not depend on the batch.

    Args:
        key: A PRNG key. It may be None if `deterministic` is True.
        x: `[batch, *spatial, channels]`, with 1, 2 or 3 spatial axes.
        rate: The share of units to drop.
        block_size: A block's side, or one for each spatial axis. It is clamped to the map.
        deterministic: Return `x`, as at test time.
        axis_name: As in `dropout`. It may split the batch and the channels only.

    >>> import jax, jax.numpy as jnp, jaxreg
    >>> y = jaxreg.drop_block(jax.random.key(0), jnp.ones((32, 14, 14, 64)), 0.5)
    >>> print(f"{(y == 0).mean():.1f}")
    0.5
    """
    x = checks.floats("x", x)
    checks.probability("rate", rate)
    if not 3 <= x.ndim <= 5:
        raise ValueError(
            f"x must be [batch, *spatial, channels] with 1, 2 or 3 spatial axes, got shape "
            f"{x.shape}. For a single example, pass x[None]."
        )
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
    block = tuple(
        min(checks.integer("block_size", side), size)
        for side, size in zip(sides, sizes, strict=True)
    )
    return switch(
        key,
        rate,
        deterministic,
        x,
        lambda key: _drop(key, x, rate, block=block, axis_name=axis_name) if x.size else x,
    )
