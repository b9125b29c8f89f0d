"""Cutout and random erasing: a box of each image is painted over."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core import bits, checks, cpu
from jaxreg._core.sharding import AxisName
from jaxreg.augment import _batch, _draws, _inputs, _pixels
from jaxreg.augment._draws import Draws
from jaxreg.augment._inputs import Amount, Fill, FillLike, Interval

_TRIES = 10


def _paint_box(image: Array, box: tuple[Array, ...], paint: Array) -> Array:
    inside = _pixels.box_mask(image.shape, *box)
    return jnp.where(inside, paint, _pixels.rows(image)).reshape(image.shape)


def _erase(
    image: Array, draws: Draws, box: tuple[Array, ...], fill: Fill, max_share: float
) -> Array:
    """Paints over (top, left, height, width), which is at most `max_share` of the image."""
    (rows, columns, channels), box = image.shape, cpu.stored(box)
    if fill.mode != "noise":
        return _paint_box(image, box, _pixels.along_row(fill.value, columns))
    # Only as much noise is drawn as the largest box holds, with its sides rounded up. Margins of
    # one row let each row be a plain copy from it, wherever the box lies.
    pixels = min(math.ceil(max_share * rows * columns) + rows + columns, rows * columns)
    words = draws.noise((pixels + 2 * columns) * channels, (rows + 2) * columns * channels)
    noise = (words >> 24 if image.dtype == np.uint8 else bits.normal(words)).astype(image.dtype)
    top, left, _, width = map(_pixels.whole, box)
    starts = (columns + (jnp.arange(rows, dtype=np.int32) - top) * width - left) * channels
    return cpu.apart(
        lambda: _paint_box(image, box, _pixels.runs(noise, starts, columns * channels))
    )


def _fill(fill: FillLike, images: Array) -> Fill:
    return _inputs.fill(fill, images, ("noise",) if _inputs.has_levels(images) else ())


@_batch.per_image()
def _cutout(image: Array, draws: Draws, size: tuple[Array, Array], *, fill: Fill) -> Array:
    box = _draws.clipped_box(draws.uniform(2), image.shape[:2], [jnp.round(side) for side in size])
    return _erase(image, draws, box, fill, 1.0)


def cutout(
    key: Array, images: ArrayLike, size: Amount, *, fill: FillLike = 0, axis_name: AxisName = None
) -> Array:
    """Paints over a box of each image. Its centre is a uniform pixel, so an edge may clip it.

    From DeVries and Taylor, "Improved Regularization of Convolutional Neural Networks with
    Cutout" (2017).

    Args:
        size: The box's side in pixels, or its (height, width). It may be traced.
        fill: A value in the images' units, one for each channel, or "noise", which is standard
            normal for floats and uniform from 0 to 255 for uint8.

    >>> import jax
    >>> (cutout(jax.random.key(0), np.ones((4, 8, 8, 1)), size=1) == 0).sum().item()
    4
    """
    key, images = checks.key(key), _inputs.images(images)
    sides = _inputs.pair("size", size, "(height, width)")
    for side in sides:
        checks.number("size", side, 0, 2**20)
        if not checks.is_traced(side) and 0 < float(side) < 1:
            raise ValueError(
                f"size must be in pixels, got {checks.show(size)}. Multiply a share by the side."
            )
    return _cutout(images, key, sides, fill=_fill(fill, images), axis_name=axis_name)


@_batch.per_image("max_share")
def _random_erasing(
    image: Array,
    draws: Draws,
    probability: Array,
    scale: Any,
    ratio: Any,
    *,
    fill: Fill,
    max_share: float,
) -> Array:
    rows, columns = image.shape[:2]
    uniform = draws.uniform(2 * _TRIES + 3)
    heights, widths = _draws.box_sides(uniform[3:].reshape(2, -1), rows * columns, scale, ratio)
    fits = (heights < rows) & (widths < columns) & (uniform[2] < probability)
    height, width = _draws.first(fits, heights, 0), _draws.first(fits, widths, 0)
    top = _draws.below(uniform[0], rows - height + 1)
    left = _draws.below(uniform[1], columns - width + 1)
    return _erase(image, draws, (top, left, height, width), fill, max_share)


def random_erasing(
    key: Array,
    images: ArrayLike,
    probability: ArrayLike = 0.5,
    *,
    scale: Interval = (0.02, 1 / 3),
    ratio: Interval = (0.3, 3.3),
    fill: FillLike = 0,
    axis_name: AxisName = None,
) -> Array:
    """With the given probability, paints over a box of random size that lies within the image.

    A box that does not fit is drawn again. After ten tries, the image is left alone. From Zhong
    et al., "Random Erasing Data Augmentation" (2020).

    Args:
        scale: The range of the box's share of the area, which is uniform.
        ratio: The range of its height over its width, which is log-uniform.
        fill: As in `cutout`. "noise" suits images that are already normalized.

    >>> import jax
    >>> quarter = {"scale": (0.25, 0.25), "ratio": (1, 1)}
    >>> random_erasing(jax.random.key(0), np.ones((4, 8, 8, 1)), 1.0, **quarter).mean().item()
    0.75
    """
    key, images = checks.key(key), _inputs.images(images)
    checks.probability("probability", probability)
    scale, ratio = _inputs.interval("scale", scale, 1), _inputs.interval("ratio", ratio)
    # Rounded up, so that a sweep over the scale seldom compiles again.
    max_share = 1.0 if checks.is_traced(scale[1]) else math.ceil(float(scale[1]) * 6) / 6
    return _random_erasing(
        images,
        key,
        probability,
        scale,
        ratio,
        fill=_fill(fill, images),
        max_share=max_share,
        axis_name=axis_name,
    )
