"""Crops: of whole pixels from a padded image, or of a box that is then resized."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core import checks, cpu
from jaxreg._core.sharding import AxisName
from jaxreg.augment import _batch, _draws, _inputs, _pixels, _warp
from jaxreg.augment._draws import Draws
from jaxreg.augment._inputs import Fill, FillLike, Interpolation, Interval, Size
from jaxreg.augment._resize import resize

_TRIES = 10


def _copy_rows(image: Array, top: Array, left: Array, size: tuple[int, int], fill: Array) -> Array:
    """A window no wider than the image, whose corner is at most one width beyond its sides.

    Each row is a plain copy from the flattened image, and what it took from a neighbouring row is
    masked. That takes half the time of padding first.
    """
    height, width, channels = image.shape
    stride, rows = width * channels, top + jnp.arange(size[0], dtype=np.int32)
    length = size[1] * channels
    window = _pixels.runs(image.ravel(), rows * stride + left * channels, length)
    # The first or the last row has no neighbour to run into, so it alone is padded.
    end = jnp.pad(jnp.where(left < 0, image[0], image[-1]).ravel(), stride)
    end = cpu.stored(_pixels.runs(end, (stride + left * channels)[None], length))
    is_end = rows == jnp.where(left < 0, 0, np.int32(height - 1))
    window = jnp.where(is_end[:, None], end, window)
    inside = _pixels.box_mask((*size, channels), -top, -left, height, width)
    return jnp.where(inside, window, _pixels.along_row(fill, size[1])).reshape(*size, channels)


@_batch.per_image("size", "padding")
def _random_crop(
    image: Array, draws: Draws, *, size: tuple[int, int], padding: tuple[int, int], fill: Fill
) -> Array:
    margins = np.array(padding, np.float32)
    slack = np.subtract(image.shape[:2], size, dtype=np.float32)
    corner = cpu.stored(_draws.below(draws.uniform(2), slack + 2 * margins + 1) - margins)
    if fill.mode == "constant" and max(size[1], padding[1]) <= image.shape[1]:
        top, left = _pixels.whole(corner)
        return _copy_rows(image, top, left, size, fill.value)
    y, x = corner - slack / 2
    return _warp.warp(image, _warp.translation(x, y), fill, "nearest", size)


def random_crop(
    key: Array,
    images: ArrayLike,
    size: Size | None = None,
    *,
    padding: Size = 0,
    fill: FillLike = 0,
    axis_name: AxisName = None,
) -> Array:
    """Pads each image, and cuts a window from it at a uniformly random place.

    Args:
        size: The window's side, or its (height, width). By default it is the image's.
        padding: The pixels to add on every side, or (above and below, left and right).
        fill: What the padding holds, as in `rotate`.

    >>> import jax
    >>> random_crop(jax.random.key(0), np.ones((4, 8, 8, 3)), size=(6, 10), padding=2).shape
    (4, 6, 10, 3)
    """
    key, images = checks.key(key), _inputs.images(images)
    sides, padding = images.shape[-3:-1], _inputs.size("padding", padding, 0)
    size = _inputs.size("size", sides if size is None else size)
    needed = [math.ceil((want - have) / 2) for want, have in zip(size, sides, strict=True)]
    if needed[0] > padding[0] or needed[1] > padding[1]:
        raise ValueError(
            f"size must fit in the padded image, got {size} for images of {sides} with padding "
            f"{padding}. Pass padding={max(needed)} or more, or use random_resized_crop."
        )
    return _random_crop(
        images,
        key,
        size=size,
        padding=padding,
        fill=_inputs.fill(fill, images),
        axis_name=axis_name,
    )


_resized_crop = _batch.per_image("size", "interpolation")(resize)


def resized_crop(
    images: ArrayLike,
    size: Size,
    *,
    box: Any = None,
    interpolation: Interpolation = "bilinear",
) -> Array:
    """Resizes a box of each image to `size`. Bilinear sampling is antialiased, as in Pillow.

    Args:
        size: The output's side, or its (height, width).
        box: (top, left, height, width) in pixels, or one such box for each image. It may be
            fractional. By default it is the whole image.

    >>> resized_crop(np.uint8([[0, 10, 20, 90]])[..., None], 1, box=(0, 1, 1, 2)).item()
    15
    """
    images = _inputs.images(images)
    sides = images.shape[-3:-1]
    box = _inputs.amount("box", (0, 0, *sides) if box is None else box, images, 0, shape=(4,))
    if not checks.is_traced(box):
        box = np.asarray(box).astype(np.float64)
        if (box[..., 2:] == 0).any() or (box[..., :2] + box[..., 2:] > np.add(sides, 1e-3)).any():
            raise ValueError(
                f"box must be (top, left, height, width), not empty and inside images of {sides}, "
                f"got {checks.show(box.tolist())}."
            )
    return _resized_crop(
        images,
        [box[..., index] for index in range(4)],
        size=_inputs.size("size", size),
        interpolation=_inputs.interpolation(interpolation, images),
    )


@_batch.per_image("size", "interpolation")
def _random_resized_crop(
    image: Array, draws: Draws, scale: Any, ratio: Any, **options: Any
) -> Array:
    rows, columns = image.shape[:2]
    uniform = draws.uniform(2 * _TRIES + 2)
    widths, heights = _draws.box_sides(uniform[2:].reshape(2, -1), rows * columns, scale, ratio)
    fits = (heights > 0) & (heights <= rows) & (widths > 0) & (widths <= columns)
    # If no try fits: the largest central box whose aspect is in range.
    height = _draws.first(fits, heights, jnp.clip(jnp.round(columns / ratio[0]), 1, rows))
    width = _draws.first(fits, widths, jnp.clip(jnp.round(rows * ratio[1]), 1, columns))
    top, left = (
        jnp.where(fits.any(), _draws.below(uniform[axis], slack + 1), jnp.floor(slack / 2))
        for axis, slack in enumerate((rows - height, columns - width))
    )
    return resize(image, cpu.stored(jnp.stack([top, left, height, width])), **options)


def random_resized_crop(
    key: Array,
    images: ArrayLike,
    size: Size | None = None,
    *,
    scale: Interval = (0.08, 1.0),
    ratio: Interval = (3 / 4, 4 / 3),
    interpolation: Interpolation = "bilinear",
    axis_name: AxisName = None,
) -> Array:
    """Cuts a random box from each image and resizes it, with antialiasing.

    A box that does not fit is drawn again. After ten tries, the crop is central. From Szegedy et
    al., "Going Deeper with Convolutions" (2015).

    Args:
        size: The output's side, or its (height, width). By default it is the image's.
        scale: The range of the box's share of the area, which is uniform.
        ratio: The range of its width over its height, which is log-uniform.

    >>> import jax
    >>> random_resized_crop(jax.random.key(0), np.ones((4, 8, 8, 3)), size=6).shape
    (4, 6, 6, 3)
    """
    key, images = checks.key(key), _inputs.images(images)
    return _random_resized_crop(
        images,
        key,
        _inputs.interval("scale", scale, 1),
        _inputs.interval("ratio", ratio),
        size=_inputs.size("size", images.shape[-3:-1] if size is None else size),
        interpolation=_inputs.interpolation(interpolation, images),
        axis_name=axis_name,
    )
