"""Crops of whole pixels from a padded image."""

import functools
import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxreg._core import checks, cpu
from jaxreg._core.sharding import AxisName
from jaxreg.augment import _draws, _inputs, _moves, _pixels, _sample, _sampling
from jaxreg.augment._draws import Draws
from jaxreg.augment._inputs import Size
from jaxreg.augment._sample import Images, Transformed
from jaxreg.augment._sampling import Fill, Sampling


@cpu.staged
def _end_row(image: Array, left: Array, length: int) -> Array:
    """The first or the last row has no neighbour to run into, so it alone is padded."""
    _, width, channels = image.shape
    padded = jnp.pad(jnp.where(left < 0, image[0], image[-1]).ravel(), width * channels)
    return _pixels.runs(padded, ((width + left) * channels)[None], length)


def _window(
    size: Any, padding: Any, image: Array, top: Array, left: Array, sampling: Sampling
) -> Array:
    """The window whose corner is at (top, left) of the image before it is padded."""
    padded = jnp.pad(image, [(n, n) for n in (*padding, 0)], sampling.border)
    corner = top + padding[0], left + padding[1], np.int32(0)
    window = lax.dynamic_slice(padded, corner, (*size, image.shape[2]))
    if sampling.border != "constant":
        return window
    return _filled(_pixels.rows(window), image, top, left, sampling.fill)


def _filled(rows: Array, image: Array, top: Array, left: Array, fill: Array) -> Array:
    """A window's rows as an image, with the fill wherever they lie outside."""
    shape = len(rows), rows.shape[1] // image.shape[2], image.shape[2]
    inside = _pixels.box_mask(shape, -top, -left, *image.shape[:2])
    return jnp.where(inside, rows, _pixels.along_row(fill, shape[1])).reshape(shape)


def _copy_rows(size: Any, image: Array, top: Array, left: Array, sampling: Sampling) -> Array:
    """A window no wider than the image, whose corner is at most one width beyond its sides.

    Each row is a plain copy from the flattened image, and what it took from a neighbouring row is
    masked. That takes half the time of padding first.
    """
    height, width, channels = image.shape
    rows, length = top + jnp.arange(size[0], dtype=np.int32), size[1] * channels
    window = _pixels.runs(image.ravel(), (rows * width + left) * channels, length)
    is_end = rows == jnp.where(left < 0, 0, np.int32(height - 1))
    window = jnp.where(is_end[:, None], _end_row(image, left, length), window)
    return _filled(window, image, top, left, sampling.fill)


@_moves.geometric("size", "padding")
def _random_crop(
    sides: Any, draws: Draws, *, size: tuple[int, int], padding: tuple[int, int]
) -> _moves.Move:
    margins, slack = np.array(padding, np.float32), np.subtract(sides, size, dtype=np.float32)
    top, left = _draws.below(draws.uniform(2), slack + 2 * margins + 1) - margins

    def resample(image: Array, sampling: Sampling) -> Array:
        arguments = image, _pixels.whole(top), _pixels.whole(left), sampling
        window = functools.partial(_window, size, padding)
        if sampling.border != "constant" or max(size[1], padding[1]) > sides[1]:
            return window(*arguments)
        return cpu.instead(functools.partial(_copy_rows, size), window, *arguments)

    return _moves.Move(_moves.cropping((top, left, *size), sides, size), resample)


def random_crop(
    key: Array,
    images: Images,
    size: Size | None = None,
    *,
    padding: Size = 0,
    fill: Fill = 0,
    axis_name: AxisName = None,
) -> Transformed:
    """Pads each image, and cuts a window from it at a uniformly random place.

    With `padding=4` it is the CIFAR recipe of He et al., [Deep Residual
    Learning](https://arxiv.org/abs/1512.03385) (2016).

    Args:
        key: A PRNG key.
        images: [batch, height, width, channels], one image, a batch of clips, or a `Sample`.
        size: The window's side, or its (height, width). By default it is the image's.
        padding: The pixels to add on every side, or (above and below, left and right).
        fill: What the padding holds, as in `rotate`.
        axis_name: As in `random_flip`.

    Returns:
        The windows, as images or as a `Sample`.

    >>> import jax
    >>> random_crop(jax.random.key(0), np.ones((4, 8, 8, 3)), size=(6, 10), padding=2).shape
    (4, 6, 10, 3)
    """
    key, sample = checks.key(key), _sample.checked(images)
    sides, size = sample.images.shape[-3:-1], _inputs.size(size, sample.images)
    padding = _inputs.sides("padding", padding, 0)
    _inputs.within_limits("padding", sides[0] + 2 * padding[0], sides[1] + 2 * padding[1], 1)
    needed = [math.ceil((want - have) / 2) for want, have in zip(size, sides, strict=True)]
    if needed[0] > padding[0] or needed[1] > padding[1]:
        raise ValueError(
            f"size must fit in the padded image, got {size} for images of {sides} with padding "
            f"{padding}. Pass padding={max(needed)} or more, or use random_resized_crop."
        )
    if size == sides and padding == (0, 0):
        raise ValueError(
            f"size must leave the window room to move, got {size} for images of the same size "
            "with no padding. Pass a smaller size, or padding=4 as is usual for CIFAR."
        )
    sampling = _sampling.checked(sample.images, fill)
    return _random_crop(
        sample, key, size=size, padding=padding, sampling=sampling, axis_name=axis_name
    )
