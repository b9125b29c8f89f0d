"""Resampling of an upright box, one axis at a time, with a filter that widens as it shrinks."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxreg._core import cpu, dtypes
from jaxreg.augment import _moves, _pixels, _sampling
from jaxreg.augment._sampling import Sampling

# Up to this many neighbours, an accelerator reads them all at once and stores nothing in between.
_AT_ONCE = 49


class _Taps(NamedTuple):
    """For each output pixel along an axis: its first neighbour, and [taps, count] weights."""

    first: Array
    weights: Array


def _centres(start: Array, length: Array, count: int) -> Array:
    """Where the output's pixels lie in the input, in which pixel i spans i to i + 1."""
    return start + (jnp.arange(count, dtype=start.dtype) + 0.5) * (length / count)


@cpu.staged
def _taps(start: Array, length: Array, side: int, count: int, longest: float, name: str) -> _Taps:
    """The filter's unit is one input pixel or one output pixel, whichever is larger."""
    centres = _centres(start, length, count)
    if name == "nearest":
        return _Taps(_pixels.whole(jnp.floor(centres)), jnp.ones((1, count), centres.dtype))
    (reach, weight), unit = _sampling.FILTERS[name], jnp.maximum(length / count, 1)
    taps = min(math.ceil(2 * reach * max(longest / count, 1)), side)
    first = _pixels.clip(jnp.floor(centres - reach * unit + 0.5), 0, side - taps)
    pixels = first[None] + jnp.arange(taps, dtype=first.dtype)[:, None]
    distance = (pixels + 0.5 - centres[None]) / unit
    # As if the box had been cut out first: pixels beyond it have no say.
    counts = (pixels + 1 > start) & (pixels < start + length) & (jnp.abs(distance) < reach)
    weights = jnp.where(counts, weight(distance), 0)
    total = weights.sum(0, keepdims=True)
    return _Taps(_pixels.whole(first), weights / jnp.where(total == 0, 1, total))


def weighted(weights: Array, term: Callable[[Any], Array]) -> Array:
    """The sum of `weights[tap] * term(tap)`. A long one is a loop, which is quick to compile."""

    def product(tap: Any) -> Array:
        return weights[tap] * dtypes.widen(term(tap))

    if len(weights) <= 32:
        return _pixels.total(map(product, range(len(weights))))
    taps = jnp.arange(1, len(weights), dtype=np.int32)
    return lax.scan(lambda total, tap: (total + product(tap), None), product(0), taps, unroll=4)[0]


def _at_once(image: Array, down: _Taps, across: _Taps) -> Array:
    _, width, channels = image.shape
    channel = jnp.arange(channels, dtype=np.int32)[None, None]

    def pixel(i: int, j: int) -> Array:
        row, column = (down.first + i) * (width * channels), (across.first + j) * channels
        return _pixels.take(image.ravel(), row[:, None, None] + column[None, :, None] + channel)

    return weighted(
        across.weights[:, None, :, None],
        lambda j: weighted(down.weights[..., None, None], lambda i: pixel(i, j)),
    )


def by_matrix(image: Array, axis: int, weights: Array, index: Callable[[Any], Array]) -> Array:
    """A filter along one axis, whose gradient is a product and not a scatter for each tap."""
    pixels = jnp.arange(image.shape[axis], dtype=np.int32)[None]
    # As a reduction, the sum stays out of the product. XLA's GPU compiler would otherwise search
    # for minutes for a way to tile the two together.
    matrix = jax.vmap(lambda tap, weight: jnp.where(index(tap)[:, None] == pixels, weight, 0))(
        jnp.arange(len(weights), dtype=np.int32), weights
    ).sum(0)
    formula = ("yi,ixc->yxc", "xj,yjc->yxc")[axis]
    return jnp.einsum(formula, matrix, dtypes.widen(image), precision="highest")


def _by_matrices(image: Array, down: _Taps, across: _Taps) -> Array:
    shorter = by_matrix(image, 0, down.weights[..., None], lambda tap: down.first + tap)
    return by_matrix(shorter, 1, across.weights[..., None], lambda tap: across.first + tap)


def _in_two_passes(image: Array, down: _Taps, across: _Taps, dtype: Any) -> Array:
    @cpu.staged
    def shorten() -> Array:
        rows = _pixels.rows(image)
        values = weighted(down.weights[..., None], lambda i: _pixels.take(rows, down.first + i))
        return _pixels.narrow(values, dtype, overshoots=True)

    count = len(down.first)
    grid = _pixels.ByPixel(shorten().reshape(count, *image.shape[1:]), (count, len(across.first)))
    row, column = jnp.arange(count, dtype=np.int32)[:, None, None], across.first[None, :, None]
    return weighted(
        across.weights[:, None, :, None], lambda j: grid.read(row * image.shape[1] + column + j)
    )


def _resize(
    box: Sequence[Array], size: tuple[int, int], reach: float, image: Array, sampling: Sampling
) -> Array:
    name, sides = sampling.interpolation, image.shape[:2]
    # Nearest sampling works in float32 for every dtype, so that all masks move alike.
    wide = np.float32 if name == "nearest" else dtypes.wide(image.dtype)
    spans = [(box[axis].astype(wide), box[axis + 2].astype(wide)) for axis in range(2)]
    down, across = (
        _within(_taps(*span, side, count, reach * side, name), side)
        for span, side, count in zip(spans, sides, size, strict=True)
    )
    if name == "nearest":
        pixel = down.first[:, None, None] * sides[1] + across.first[None, :, None]
        result = _pixels.ByPixel(image, size).read(pixel)
    else:
        if len(down.weights) * len(across.weights) > _AT_ONCE:
            # As in Pillow, what is stored between the passes has the image's dtype.
            values = _in_two_passes(image, down, across, image.dtype)
        else:
            general = functools.partial(_in_two_passes, dtype=wide)
            values = cpu.instead(general, _at_once, image, down, across, slopes=_by_matrices)
        result = _pixels.narrow(values, image.dtype, overshoots=name == "bicubic")
    if reach <= 1:
        return result
    y, x = (_centres(*span, count) for span, count in zip(spans, size, strict=True))
    inside = ((y >= 0) & (y < sides[0]))[:, None] & ((x >= 0) & (x < sides[1]))[None]
    return jnp.where(inside[..., None], result, jnp.reshape(sampling.fill, (1, 1, -1)))


def _within(taps: _Taps, side: int) -> _Taps:
    """Keeps the reads inside the image even if the box is NaN."""
    return taps._replace(first=jnp.clip(taps.first, 0, side - len(taps.weights)))


def stretching(
    box: Sequence[Array], sides: Sequence[int], size: tuple[int, int], reach: float = 1
) -> _moves.Move:
    """Resizes the box (top, left, height, width) to `size`.

    It lies within the image, unless its sides may `reach` a greater multiple of the image's.
    """
    return _moves.Move(
        _moves.cropping(box, sides, size), functools.partial(_resize, box, size, reach)
    )
