"""The one warp behind every rotation, shift, zoom and shear, and the fill beyond the edges.

A map is ((a, b, c), (d, e, f)). It takes the point (x, y), measured rightwards and downwards from
the centre of the image, to (a x + b y + c, d x + e y + f).
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg._core import checks
from jaxreg.augment import _fusion, _pixels
from jaxreg.augment._inputs import Fill

Map: TypeAlias = Sequence[Sequence[Any]] | Array

# Farther out, float32 cannot tell pixels apart.
_FAR = 2.0**22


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


def pad(image: Array, margins: tuple[int, int], fill: Fill) -> Array:
    """The image with `margins` more rows and columns on each side."""
    (height, width, channels), (top, left) = image.shape, margins
    if fill.mode != "constant":
        return jnp.pad(image, ((top, top), (left, left), (0, 0)), fill.mode)
    widths = (top, top), (left * channels, left * channels)
    if fill.value.ndim:
        inside = jnp.pad(jnp.ones((height, width * channels), bool), widths)
        border = _pixels.along_row(fill.value, width + 2 * left)
        padded = jnp.where(inside, jnp.pad(_pixels.rows(image), widths), border)
    else:
        padded = jnp.pad(_pixels.rows(image), widths, constant_values=fill.value)
    return padded.reshape(height + 2 * top, width + 2 * left, channels)


def _coordinate(row: Any, size: tuple[int, int], length: int, mode: str, dtype: Any) -> Array:
    """For each output pixel, where to read along an axis of the input that has this `length`."""
    y, x = (jnp.arange(n, dtype=dtype) - (n - 1) / 2 for n in size)
    # Clipping also stops a multiply-add from fusing in one use of the result and not in another,
    # which would let a pixel's index and its weight disagree.
    across, down = (_pixels.clip(term, -_FAR, _FAR) for term in (row[0] * x, row[1] * y))
    at = across[None] + (down + (row[2] + (length - 1) / 2))[:, None]
    if mode == "reflect":
        period = max(2 * length - 2, 1)
        at = jnp.abs(at - period * jnp.round(at / period))
    if mode != "constant":
        at = jnp.where(at < 0, 0, jnp.where(at >= length - 1, length - 1, at))
    return at


def warp(
    image: Array,
    source: Map,
    fill: Fill,
    interpolation: str,
    size: tuple[int, int] | None = None,
) -> Array:
    """Reads each output pixel from the point of the image that the map `source` takes it to."""
    height, width, channels = image.shape
    # Nearest sampling works in float32 for every dtype, so that a mask stays on its image.
    dtype = np.float32 if interpolation == "nearest" else checks.wide_dtype(image.dtype)
    source = _fusion.stored([[jnp.asarray(entry, dtype) for entry in row] for row in source])
    x = _coordinate(source[0], size or (height, width), width, fill.mode, dtype)
    y = _coordinate(source[1], size or (height, width), height, fill.mode, dtype)
    if interpolation == "nearest":
        x, y = jnp.floor(x + 0.5), jnp.floor(y + 0.5)
        inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
        index = jnp.where(inside, _whole(y) * width + _whole(x), -1)
        return _fusion.apart(_pick, image, index, fill.value)

    # In a border two pixels wide, all four neighbours of a far point are fill: no masks needed.
    pixels = pad(image, (2, 2), Fill(fill.value)).reshape(-1, channels)
    left, top, stride = jnp.floor(x), jnp.floor(y), width + 4
    index = jnp.clip(_whole(top) + 2, 0, height + 2) * stride
    index += jnp.clip(_whole(left) + 2, 0, width + 2)
    a, b, c, d = (
        _pixels.widen(_pixels.take(pixels, index + n)) for n in (0, 1, stride, stride + 1)
    )
    across, down = (x - left)[..., None], (y - top)[..., None]
    upper, lower = a + across * (b - a), c + across * (d - c)
    return _pixels.narrow(upper + down * (lower - upper), image.dtype)


def _pick(image: Array, index: Array, fill: Array) -> Array:
    pixels = _pixels.take(image.reshape(-1, image.shape[2]), jnp.maximum(index, 0))
    return jnp.where(index[..., None] < 0, jnp.broadcast_to(fill, pixels.shape), pixels)


def _whole(values: Array) -> Array:
    return values.astype(np.int32)
