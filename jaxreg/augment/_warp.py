"""The one warp behind every rotation, shift, zoom and shear.

A map is ((a, b, c), (d, e, f)). It takes the point (x, y), measured rightwards and downwards from
the centre of the image, to (a x + b y + c, d x + e y + f).
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg._core import cpu, dtypes
from jaxreg.augment import _pixels
from jaxreg.augment._inputs import Fill

Map: TypeAlias = Sequence[Sequence[Any]] | Array


def rotation(degrees: Array) -> Map:
    """Counter-clockwise. Quarter turns are taken out first, which makes them exact."""
    turns = jnp.round(degrees / 90)
    rest = jnp.deg2rad(degrees - 90 * turns)
    cos, sin = jnp.cos(rest), jnp.sin(rest)
    odd, sign = turns % 2 == 1, jnp.where(turns % 4 >= 2, -1, 1).astype(rest.dtype)
    cos, sin = sign * jnp.where(odd, -sin, cos), sign * jnp.where(odd, cos, sin)
    return (cos, sin, 0), (-sin, cos, 0)


def translation(x: Any, y: Any) -> Map:
    return (1, 0, x), (0, 1, y)


def scaling(factor: Any) -> Map:
    return (factor, 0, 0), (0, factor, 0)


def shearing(x: Any, y: Any) -> Map:
    """Along x and then along y, which keeps areas and so can always be undone."""
    return (1, x, 0), (y, 1 + x * y, 0)


def chain(*maps: Map) -> Map:
    """The maps applied in order. It is scalar arithmetic, as accelerators round in matmuls."""
    result, *others = maps
    for other in others:
        (a, b, c), (d, e, f) = result
        result = [(p * a + q * d, p * b + q * e, p * c + q * f + r) for p, q, r in other]
    return result


def inverse(forward: Map) -> Map:
    (a, b, c), (d, e, f) = forward
    determinant = a * e - b * d
    a, b, d, e = e / determinant, -b / determinant, -d / determinant, a / determinant
    return (a, b, -a * c - b * f), (d, e, -d * c - e * f)


def _coordinate(row: Sequence[Array], size: tuple[int, int], length: int, mode: str) -> Array:
    """For each output pixel, where to read along an axis of the input that has this `length`."""
    a, b, c = row
    y, x = (jnp.arange(n, dtype=a.dtype) - (n - 1) / 2 for n in size)
    # What is left for each pixel is one sum, which rounds alike in its index and in its weight.
    across, down = cpu.stored((a * x, b * y + (c + (length - 1) / 2)))
    at = across[None] + down[:, None]
    if mode == "reflect":
        period = max(2 * length - 2, 1)
        at = jnp.abs(at - period * jnp.round(at / period))
    if mode != "constant":
        at = jnp.where(at < 0, 0, jnp.where(at >= length - 1, length - 1, at))
    return at


def _nearest(image: Array, x: Array, y: Array, fill: Array) -> Array:
    height, width, channels = image.shape
    x, y = jnp.floor(x + 0.5), jnp.floor(y + 0.5)
    inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    index = jnp.where(inside, _pixels.whole(y) * width + _pixels.whole(x), -1)

    def read() -> Array:
        pixels = _pixels.take(image.reshape(-1, channels), jnp.maximum(index, 0))
        return jnp.where(index[..., None] < 0, jnp.broadcast_to(fill, pixels.shape), pixels)

    # The indices vectorize on their own, but not in one loop with the reads.
    return cpu.apart(read)


def _neighbours(at: Array, length: int) -> tuple[Array, Array, Array]:
    """The first of the two nearest pixels that exist, and their weights, which fade outside."""

    def tent(distance: Array) -> Array:
        # Half open, so that at a whole pixel both weights have the derivative from the right.
        return jnp.where((distance >= -1) & (distance < 1), 1 - jnp.abs(distance), 0)[..., None]

    first = jnp.clip(_pixels.whole(jnp.floor(at)), 0, max(length - 2, 0))
    distance = at - first.astype(at.dtype)
    return first, tent(distance), tent(distance - 1) * float(length > 1)


def _bilinear(image: Array, x: Array, y: Array, fill: Array) -> Array:
    height, width, channels = image.shape
    (column, left, right), (row, upper, lower) = _neighbours(x, width), _neighbours(y, height)
    a, b, c, d = (
        dtypes.widen(
            _pixels.take(image.reshape(-1, channels), row * width + column + down + across)
        )
        for down in (0, width * (height > 1))
        for across in (0, int(width > 1))
    )
    values = upper * (left * a + right * b) + lower * (left * c + right * d)
    outside = 1 - (left + right) * (upper + lower)
    filled = values + outside * dtypes.widen(jnp.broadcast_to(fill, values.shape))
    return _pixels.narrow(filled, image.dtype)


def warp(
    image: Array,
    source: Map,
    fill: Fill,
    interpolation: str,
    size: tuple[int, int] | None = None,
) -> Array:
    """Reads each output pixel from the point of the image that the map `source` takes it to."""
    height, width, _ = image.shape
    # Nearest sampling works in float32 for every dtype, so that a mask stays on its image.
    dtype = np.float32 if interpolation == "nearest" else dtypes.wide(image.dtype)
    source = cpu.stored([[jnp.asarray(entry, dtype) for entry in row] for row in source])
    x = _coordinate(source[0], size or (height, width), width, fill.mode)
    y = _coordinate(source[1], size or (height, width), height, fill.mode)
    return (_nearest if interpolation == "nearest" else _bilinear)(image, x, y, fill.value)
