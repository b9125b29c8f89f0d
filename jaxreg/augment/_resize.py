"""Resampling of an upright box, one axis at a time, with a filter that widens as it shrinks."""

import math
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxreg._core import cpu, dtypes
from jaxreg.augment import _pixels

# More neighbours than this are summed in a loop, so that compile time does not grow with them.
_UNROLLED_TAPS = 24


def _centres(start: Array, length: Array, count: int) -> Array:
    """Where the output's pixels lie in the input, in which pixel i spans i to i + 1."""
    return start + (jnp.arange(count, dtype=start.dtype) + 0.5) * (length / count)


def _triangle(start: Array, length: Array, side: int, count: int) -> tuple[Array, Array]:
    """For each of `count` output pixels, its first neighbour and the [taps, count] weights.

    The triangle reaches one input pixel or one output pixel, whichever is larger, each way.
    """
    centres, radius = _centres(start, length, count), jnp.maximum(length / count, 1)
    taps = min(math.ceil(2 * max(side / count, 1)), side)
    first = _pixels.clip(jnp.floor(centres - radius + 0.5), 0, side - taps)
    pixels = first[None] + jnp.arange(taps, dtype=first.dtype)[:, None]
    weights = radius - jnp.abs(pixels + 0.5 - centres[None])
    # As if the box had been cut out first: pixels beyond it have no say.
    weights = jnp.where(
        (pixels + 1 > start) & (pixels < start + length) & (weights > 0), weights, 0
    )
    first, weights = cpu.stored((_pixels.whole(first), weights / weights.sum(0, keepdims=True)))
    # The range is already right. Stating it here spares a check at every read.
    return jnp.clip(first, 0, side - taps), weights


def _filter(table: Array, first: Array, weights: Array) -> Array:
    """The weighted sum of consecutive rows of the table, from each of the rows `first`."""

    def term(tap: int | Array) -> Array:
        neighbours = dtypes.widen(_pixels.take(table, first + tap))
        return weights[tap][..., None] * neighbours

    if len(weights) <= _UNROLLED_TAPS:
        return sum(map(term, range(1, len(weights))), start=term(0))
    taps = jnp.arange(1, len(weights), dtype=np.int32)
    return lax.scan(lambda total, tap: (total + term(tap), None), term(0), taps, unroll=4)[0]


def resize(
    image: Array, box: Sequence[Array] | Array, *, size: tuple[int, int], interpolation: str
) -> Array:
    """The box (top, left, height, width) of one image, resampled to `size`."""
    rows, columns, channels = image.shape
    # Nearest sampling works in float32 for every dtype, so that a mask stays on its image.
    dtype = np.float32 if interpolation == "nearest" else dtypes.wide(image.dtype)
    top, left, height, width = (value.astype(dtype) for value in box)
    if interpolation == "nearest":
        y, x = cpu.stored((_centres(top, height, size[0]), _centres(left, width, size[1])))
        y, x = (
            jnp.clip(_pixels.whole(jnp.floor(at)), 0, n - 1) for at, n in ((y, rows), (x, columns))
        )
        return _pixels.take(image.reshape(-1, channels), y[:, None] * columns + x[None])
    down = _triangle(top, height, rows, size[0])
    shorter = cpu.apart(_filter, _pixels.rows(image), *down)
    first, weights = _triangle(left, width, columns, size[1])
    first = columns * jnp.arange(size[0], dtype=np.int32)[:, None] + first[None]
    resized = _filter(shorter.reshape(-1, channels), first, weights[:, None])
    return _pixels.narrow(resized, image.dtype)
