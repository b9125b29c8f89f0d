"""Brightness, contrast, saturation, hue and sharpness, and their random jitter.

The `*_one` functions act on one image and check nothing.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core import checks, cpu, dtypes
from jaxreg._core.sharding import AxisName
from jaxreg.augment import _batch, _draws, _inputs, _pixels
from jaxreg.augment._inputs import Amount

# ITU-R 601 luma in 16-bit fixed point: the weights sum to exactly 1, even in float32.
_LUMA = (19595 / 65536, 38470 / 65536, 7471 / 65536)


@jax.custom_jvp
def _each_channel(plane: Array) -> Array:
    return jnp.broadcast_to(plane, (*plane.shape[:-1], 3))


# The gradient of a broadcast would be a sum along an axis of 3, which vectorizes badly.
_each_channel.defjvps(lambda tangent, *_: jnp.concatenate([tangent] * 3, -1))


def _luma(values: Array) -> Array:
    if values.shape[-1] == 1:
        return values
    red, green, blue = jnp.split(values, 3, -1)
    return _LUMA[0] * red + _LUMA[1] * green + _LUMA[2] * blue


def _blend(image: Array, base: Array, factor: Array) -> Array:
    """`base` at factor 0 and the image, exactly, at factor 1."""
    if image.dtype == np.uint8:
        # Pillow's base is an 8-bit image. A large factor would magnify the difference.
        base = jnp.floor(base + 0.5)
    values = dtypes.widen(image)
    return _pixels.saturate(values + (factor - 1) * (values - base), image)


def brightness_one(image: Array, factor: Array) -> Array:
    return _pixels.saturate(dtypes.widen(image) * factor, image)


def contrast_one(image: Array, factor: Array) -> Array:
    # Whole rows are summed first, which vectorizes.
    rows = _pixels.rows(image)
    sums = rows.sum(0, np.int32 if image.dtype == np.uint8 else dtypes.wide(image.dtype))
    mean = _luma(dtypes.widen(sums).reshape(image.shape[1:])).mean() / len(image)
    return _blend(image, mean, factor)


def saturation_one(image: Array, factor: Array) -> Array:
    if image.shape[2] == 1:
        return image
    return _blend(image, _each_channel(_luma(dtypes.widen(image))), factor)


def sharpness_one(image: Array, factor: Array) -> Array:
    height, width, channels = image.shape
    rows = _pixels.rows(image)
    padded = jnp.pad(rows, ((1, 1), (channels, channels)))
    around = sum(
        dtypes.widen(padded[down : down + height, across * channels : (across + width) * channels])
        for down in range(3)
        for across in range(3)
    )
    blended = _blend(rows, (around + 4 * dtypes.widen(rows)) / 13, factor)
    row, column = jnp.arange(height)[:, None], jnp.arange(width * channels)[None]
    inner = (
        (row > 0) & (row < height - 1) & (column >= channels) & (column < (width - 1) * channels)
    )
    return jnp.where(inner, blended, rows).reshape(image.shape)


def hue_one(image: Array, shift: Array) -> Array:
    if image.shape[2] == 1:
        return image
    values = dtypes.widen(image)
    red, green, blue = jnp.split(values, 3, -1)
    high = jnp.maximum(jnp.maximum(red, green), blue)
    chroma = high - jnp.minimum(jnp.minimum(red, green), blue)
    # The hue in sixths of a turn, times the chroma. Kept so, it needs no division, even for greys.
    hue = jnp.where(green == high, blue - red + 2 * chroma, red - green + 4 * chroma)
    hue = jnp.where(red == high, green - blue, hue)
    high, chroma, hue = map(_each_channel, (high, chroma, hue))
    # A channel is the lower, the farther round the circle its primary is, the shorter way.
    offset = 6 * shift - jnp.asarray([[[0, 2, 4]]], values.dtype)
    away = jnp.abs(hue + cpu.stored(offset - 6 * jnp.ceil((offset - 1) / 6)) * chroma)
    turned = high - _pixels.clip(jnp.minimum(away, 6 * chroma - away) - chroma, 0.0, chroma)
    return _pixels.narrow(turned, image.dtype)


def _grayscale_one(image: Array) -> Array:
    return saturation_one(image, jnp.zeros((), dtypes.wide(image.dtype)))


_brightness, _contrast, _saturation, _sharpness, _hue, _grayscale = map(
    _batch.per_image(),
    (brightness_one, contrast_one, saturation_one, sharpness_one, hue_one, _grayscale_one),
)


def _with_factor(images: ArrayLike, factor: Amount) -> tuple[Array, Any]:
    images = _inputs.photos(images)
    return images, _inputs.amount("factor", factor, images, 0)


def adjust_brightness(images: ArrayLike, factor: Amount) -> Array:
    """`factor * images`, clipped to white.

    Args:
        images: [batch, height, width, 1 or 3], or one image, in uint8 or in floats from 0 to 1.
        factor: One number, or one for each image. 1 changes nothing.

    >>> adjust_brightness(np.uint8([[[10, 100, 200]]]), 1.5).tolist()
    [[[15, 150, 255]]]
    """
    return _brightness(*_with_factor(images, factor))


def adjust_contrast(images: ArrayLike, factor: Amount) -> Array:
    """`mean + factor * (images - mean)`, clipped, where `mean` is the image's mean luma.

    >>> adjust_contrast(np.uint8([[[100], [140]]]), 2).tolist()
    [[[80], [160]]]
    """
    return _contrast(*_with_factor(images, factor))


def adjust_saturation(images: ArrayLike, factor: Amount) -> Array:
    """`luma + factor * (images - luma)`, clipped. Images with one channel stay as they are.

    >>> adjust_saturation(np.uint8([[[200, 100, 100]]]), 0.5).tolist()
    [[[165, 115, 115]]]
    """
    return _saturation(*_with_factor(images, factor))


def adjust_sharpness(images: ArrayLike, factor: Amount) -> Array:
    """`blurred + factor * (images - blurred)`, clipped. The outermost pixels stay as they are.

    The blur is Pillow's: a pixel has weight 5 and each of its eight neighbours has weight 1.

    >>> dot = np.pad(np.uint8([[130]]), 1)[..., None]
    >>> adjust_sharpness(dot, 0)[1, 1].item()
    50
    """
    return _sharpness(*_with_factor(images, factor))


def adjust_hue(images: ArrayLike, shift: Amount) -> Array:
    """Turns the HSV hue by `shift`, a share of the full circle from -1 to 1.

    Images with one channel stay as they are.

    >>> adjust_hue(np.uint8([[[255, 0, 0]]]), 1 / 3).tolist()
    [[[0, 255, 0]]]
    """
    images = _inputs.photos(images)
    return _hue(images, _inputs.amount("shift", shift, images, -1, 1))


def grayscale(images: ArrayLike) -> Array:
    """Puts the luma, `0.299 R + 0.587 G + 0.114 B`, in every channel. The shape is unchanged.

    >>> grayscale(np.uint8([[[255, 0, 0]]])).tolist()
    [[[76, 76, 76]]]
    """
    return _grayscale(_inputs.photos(images))


@_batch.per_image()
def _color_jitter(image: Array, draws: _draws.Draws, strengths: list[Array | None]) -> Array:
    uniform = cpu.stored(draws.uniform(4))
    # Staying in floats between the steps rounds once, not four times.
    values = dtypes.widen(image) / _pixels.white(image)
    for index, adjust in enumerate((brightness_one, contrast_one, saturation_one, hue_one)):
        if (strength := strengths[index]) is not None:
            ends = (
                (-strength, strength)
                if adjust is hue_one
                else (jnp.maximum(1 - strength, 0), 1 + strength)
            )
            values = adjust(values, _draws.between(uniform[index], *ends).astype(values.dtype))
    return _pixels.narrow(values * _pixels.white(image), image.dtype)


def color_jitter(
    key: Array,
    images: ArrayLike,
    brightness: ArrayLike | None = None,
    contrast: ArrayLike | None = None,
    saturation: ArrayLike | None = None,
    hue: ArrayLike | None = None,
    *,
    axis_name: AxisName = None,
) -> Array:
    """Adjusts brightness, contrast, saturation and hue, in that order, by each image's own draws.

    A strength `s` draws a factor uniformly from `max(0, 1 - s)` to `1 + s`. `hue`, at most 0.5,
    draws a shift within `±hue`. Only the changes that you name are made. If you name none,
    brightness, contrast and saturation are 0.4, as in the usual ImageNet recipe.

    >>> import jax
    >>> grey = np.uint8([[[90, 90, 90]]])
    >>> color_jitter(jax.random.key(0), grey, saturation=0.5, hue=0.1).tolist()
    [[[90, 90, 90]]]
    """
    key, images = checks.key(key), _inputs.photos(images)
    if all(strength is None for strength in (brightness, contrast, saturation, hue)):
        brightness = contrast = saturation = 0.4
    named = {"brightness": brightness, "contrast": contrast, "saturation": saturation, "hue": hue}
    for name, strength in named.items():
        if strength is not None:
            checks.number(name, strength, 0, 0.5 if name == "hue" else np.inf)
    return _color_jitter(images, key, list(named.values()), axis_name=axis_name)
