"""Resampling of an upright box, one axis at a time, with a filter that widens as it shrinks."""

import math
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxreg.augment import _pixels

# Up to this many neighbours, reading each is faster than a product with a mostly zero matrix.
_MOST_TAPS = 8


def _centres(start: Array, length: Array, count: int) -> Array:
    """Where the output's pixels lie in the input, in which pixel i spans i to i + 1."""
    return start + (jnp.arange(count, dtype=start.dtype) + 0.5) * (length / count)


def _read(values: Array, pixel: Array, axis: int) -> Array:
    return jnp.take(values, pixel.astype(np.uint32), axis, mode="clip")


def _filter(values: Array, start: Array, length: Array, count: int, axis: int) -> Array:
    """Resamples one axis with a triangle that is at least one input and one output pixel wide."""
    side = values.shape[axis]
    centres, radius = _centres(start, length, count), jnp.maximum(length / count, 1)

    def weight(pixel: Array, centres: Array) -> Array:
        # As if the box had been cut out first: pixels beyond it have no say.
        inside = (pixel + 1 > start) & (pixel < start + length) & (pixel >= 0) & (pixel < side)
        height = radius - jnp.abs(pixel + 0.5 - centres)
        return jnp.where(inside & (height > 0), height, 0)

    taps = math.ceil(2 * max(side / count, 1))
    if taps > _MOST_TAPS:
        matrix = weight(jnp.arange(side, dtype=start.dtype)[None], centres[:, None])
        matrix /= matrix.sum(1, keepdims=True)
        product = jnp.tensordot(
            matrix, _pixels.widen(values), (1, axis), precision=lax.Precision.HIGHEST
        )
        return jnp.moveaxis(product, 0, axis)
    pixels = [jnp.floor(centres - radius + 0.5) + tap for tap in range(taps)]
    weights = [weight(pixel, centres) for pixel in pixels]
    total, others = sum(weights), [other for other in range(values.ndim) if other != axis]
    terms = (
        jnp.expand_dims(weight / total, others) * _pixels.widen(_read(values, pixel, axis))
        for pixel, weight in zip(pixels, weights, strict=True)
    )
    return sum(terms, start=next(terms))


def resize(
    image: Array, box: Sequence[Array], *, size: tuple[int, int], interpolation: str
) -> Array:
    """The box (top, left, height, width) of one image, resampled to `size`."""
    if interpolation == "nearest":
        for axis in (0, 1):
            start, length = (value.astype(np.float32) for value in box[axis::2])
            image = _read(image, jnp.floor(_centres(start, length, size[axis])), axis)
        return image
    top, left, height, width = (value.astype(_pixels.widen(image).dtype) for value in box)
    shorter = _filter(_pixels.rows(image), top, height, size[0], 0)
    resized = _filter(shorter.reshape(size[0], *image.shape[1:]), left, width, size[1], 1)
    return _pixels.narrow(resized, image.dtype)
