"""The one warp behind every rotation, shift, zoom and shear."""

import functools
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg._core import cpu, dtypes
from jaxreg.augment import _moves, _pixels, _sampling
from jaxreg.augment._moves import Map, Move
from jaxreg.augment._pixels import total
from jaxreg.augment._sampling import Sampling


@cpu.staged
def _terms(source: Map, sides: Sequence[int], size: Sequence[int], dtype: Any) -> list[Any]:
    """For x and then y: the parts of the input's coordinate due to the output's column and row.

    What is left for each pixel is one sum, which rounds alike in its index and in its weight.
    """
    y, x = (jnp.arange(n, dtype=dtype) - (n - 1) / 2 for n in size)
    rows = ([jnp.asarray(entry, dtype) for entry in row] for row in source)
    return [
        ((a * x)[None, :, None], (b * y + (c + (length - 1) / 2))[:, None, None])
        for (a, b, c), length in zip(rows, sides[::-1], strict=True)
    ]


def _nearest(at: Array, length: int, border: str) -> tuple[Array, Array]:
    """The pixel to read for a coordinate, and whether it stands there, and not the fill."""
    index = _pixels.whole(jnp.clip(jnp.floor(at + 0.5), -(2.0**22), 2.0**22))
    folded = _sampling.fold(index, length, border)
    return folded, (folded == index) | (border != "constant")


def _taps(at: Array, length: int, sampling: Sampling) -> list[tuple[Array, Array]]:
    """The pixels near a coordinate, and their weights."""
    below, (reach, weight) = jnp.floor(at), _sampling.FILTERS[sampling.interpolation]
    first, taps = _pixels.whole(jnp.clip(below, -(2.0**22), 2.0**22)), []
    for step in range(1 - reach, 1 + reach):
        index = _sampling.fold(first + step, length, sampling.border)
        stands = (index == first + step) | (sampling.border != "constant")
        taps.append((index, jnp.where(stands, weight(at - below - step), 0)))
    return taps


def _interpolate(
    layout: type[_pixels.ByValue], image: Array, terms: Any, sampling: Sampling
) -> Array:
    (height, width, _), (across, down) = image.shape, terms[0]
    grid = layout(image, (down.shape[0], across.shape[1]))
    x, y = (grid.spread(across) + grid.spread(down) for across, down in terms)
    fill = grid.spread(jnp.reshape(sampling.fill, (1, 1, -1)))
    if sampling.interpolation == "nearest":
        (column, in_x), (row, in_y) = (
            _nearest(*axis, sampling.border) for axis in ((x, width), (y, height))
        )
        return grid.read_or(row * width + column, in_x & in_y, fill).reshape(grid.shape)
    columns, rows = _taps(x, width, sampling), _taps(y, height, sampling)
    values = total(
        upright
        * total(level * dtypes.widen(grid.read(row * width + column)) for column, level in columns)
        for row, upright in rows
    )
    if sampling.border == "constant":
        covered = total(weight for _, weight in columns) * total(weight for _, weight in rows)
        values += (1 - covered) * dtypes.widen(fill)
    overshoots = sampling.interpolation == "bicubic"
    return _pixels.narrow(values, image.dtype, overshoots).reshape(grid.shape)


def _warp(source: Map, size: tuple[int, int] | None, image: Array, sampling: Sampling) -> Array:
    # Nearest sampling works in float32 for every dtype, so that all masks move alike.
    dtype = np.float32 if sampling.interpolation == "nearest" else dtypes.wide(image.dtype)
    terms = _terms(source, image.shape[:2], size or image.shape[:2], dtype)
    ways = (
        functools.partial(_interpolate, layout) for layout in (_pixels.ByPixel, _pixels.ByValue)
    )
    return cpu.instead(*ways, image, terms, sampling)


def reading(source: Map) -> Move:
    """Reads each output pixel from the point of the image that the map `source` takes it to."""
    return Move(_moves.inverse(source), functools.partial(_warp, source, None))


def moving(forward: Map, size: tuple[int, int] | None = None) -> Move:
    """Takes each point of the image to where the map `forward` does."""
    return Move(forward, functools.partial(_warp, cpu.staged(_moves.inverse)(forward), size))
