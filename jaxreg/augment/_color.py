"""Brightness, contrast, saturation, hue, gamma and sharpness.

The `*_one` functions act on one image and check nothing.
"""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxreg._core import dtypes
from jaxreg.augment import _inputs, _photos, _pixels, _sample, _tones
from jaxreg.augment._inputs import Amount
from jaxreg.augment._photos import ValueRange
from jaxreg.augment._sample import Images, Transformed


def _alone(step: Any) -> Callable[[Array, Any], Array]:
    return lambda image, amount: _tones.adjust(image, (step, amount), pillow=True)


brightness_one, contrast_one, saturation_one, _hue_one = map(
    _alone, (_tones.brightness, _tones.contrast, _tones.saturation, _tones.hue)
)


def sharpness_one(image: Array, factor: Array) -> Array:
    height, width, channels = image.shape
    rows = _pixels.rows(image)
    padded = jnp.pad(rows, ((1, 1), (channels, channels)))
    around = _pixels.total(
        dtypes.widen(padded[down : down + height, across * channels : (across + width) * channels])
        for down in range(3)
        for across in range(3)
    )
    smooth = ((around + 4 * dtypes.widen(rows)) / 13)[..., None]
    blend = _alone(lambda tones, amounts: _tones.blend(tones, *amounts))
    blended = blend(rows[..., None], (smooth, factor))[..., 0]
    inner = _pixels.box_mask(
        image.shape, 1, 1, jnp.maximum(height - 2, 0), jnp.maximum(width - 2, 0)
    )
    return jnp.where(inner, blended, rows).reshape(image.shape)


def _gamma_one(image: Array, gamma: Array, gain: Array) -> Array:
    values = dtypes.widen(image) / _pixels.white(image)
    # The inner `where` keeps the infinite slope at black out of the gradient.
    powers = jnp.where(values <= 0, 0, jnp.exp(gamma * jnp.log(jnp.where(values <= 0, 1, values))))
    return _pixels.saturate(gain * _pixels.white(image) * powers, image)


def _grayscale_one(image: Array) -> Array:
    return saturation_one(image, 0)


def _adjust(formula: Any, images: Images, factor: Amount, ends: Any, rgb: str = "") -> Transformed:
    sample = _sample.checked(images)
    factor = _inputs.amount("factor", factor, sample.images, 0)
    return _photos.recolor(formula, sample, ends, factor, rgb=rgb)


def adjust_brightness(
    images: Images, factor: Amount, *, value_range: ValueRange = None
) -> Transformed:
    """`factor * images`, clipped to white.

    Args:
        images: [batch, height, width, channels], one image, a batch of clips, or a `Sample`. They
            are uint8, uint16, or floats from 0 to 1.
        factor: One number, or one for each image. 1 changes nothing.
        value_range: (black, white), for images on another scale. Each is a number or one for each
            channel: `(0, 255)`, or `(-mean / std, (1 - mean) / std)` for normalized images.

    Returns:
        The images or `Sample`, in the same dtype and on the same scale.

    >>> import numpy as np
    >>> adjust_brightness(np.uint8([[[10, 100, 200]]]), 1.5).tolist()
    [[[15, 150, 255]]]
    """
    return _adjust(brightness_one, images, factor, value_range)


def adjust_contrast(
    images: Images, factor: Amount, *, value_range: ValueRange = None
) -> Transformed:
    """`mean + factor * (images - mean)`, clipped.

    `mean` is the image's mean luma, or its mean over all bands if it does not have three.

    Args:
        images: [batch, height, width, channels], one image, clips, or a `Sample`. They are uint8,
            uint16, or floats from 0 to 1.
        factor: One number, or one for each image. 1 changes nothing.
        value_range: (black, white), for images on another scale, as in `adjust_brightness`.

    Returns:
        The images or `Sample`, in the same dtype and on the same scale.

    >>> import numpy as np
    >>> adjust_contrast(np.uint8([[[100], [140]]]), 2).tolist()
    [[[80], [160]]]
    """
    return _adjust(contrast_one, images, factor, value_range)


def adjust_saturation(
    images: Images, factor: Amount, *, value_range: ValueRange = None
) -> Transformed:
    """`luma + factor * (images - luma)`, clipped.

    The images are RGB, or have one channel and stay as they are.

    Args:
        images: [batch, height, width, channels], one image, clips, or a `Sample`. They are uint8,
            uint16, or floats from 0 to 1.
        factor: One number, or one for each image. 1 changes nothing.
        value_range: (black, white), for images on another scale, as in `adjust_brightness`.

    Returns:
        The images or `Sample`, in the same dtype and on the same scale.

    >>> import numpy as np
    >>> adjust_saturation(np.uint8([[[200, 100, 100]]]), 0.5).tolist()
    [[[165, 115, 115]]]
    """
    return _adjust(saturation_one, images, factor, value_range, "saturation")


def adjust_sharpness(
    images: Images, factor: Amount, *, value_range: ValueRange = None
) -> Transformed:
    """`blurred + factor * (images - blurred)`, clipped.

    The blur is Pillow's: a pixel has weight 5 and each of its eight neighbours has weight 1. The
    outermost pixels stay as they are.

    Args:
        images: [batch, height, width, channels], one image, clips, or a `Sample`. They are uint8,
            uint16, or floats from 0 to 1.
        factor: One number, or one for each image. 1 changes nothing.
        value_range: (black, white), for images on another scale, as in `adjust_brightness`.

    Returns:
        The images or `Sample`, in the same dtype and on the same scale.

    >>> import numpy as np
    >>> dot = np.pad(np.uint8([[130]]), 1)[..., None]
    >>> adjust_sharpness(dot, 0)[1, 1].item()
    50
    """
    return _adjust(sharpness_one, images, factor, value_range)


def adjust_hue(images: Images, shift: Amount, *, value_range: ValueRange = None) -> Transformed:
    """Turns the HSV hue.

    Args:
        images: [batch, height, width, channels], one image, clips, or a `Sample`. They are uint8,
            uint16, or floats from 0 to 1.
        shift: A share of the full circle, from -1 to 1: one number, or one for each image.
        value_range: (black, white), for images on another scale, as in `adjust_brightness`.

    Returns:
        The images or `Sample`, in the same dtype and on the same scale.

    >>> import numpy as np
    >>> adjust_hue(np.uint8([[[255, 0, 0]]]), 1 / 3).tolist()
    [[[0, 255, 0]]]
    """
    sample = _sample.checked(images)
    shift = _inputs.amount("shift", shift, sample.images, -1, 1)
    return _photos.recolor(_hue_one, sample, value_range, shift, rgb="hue")


def adjust_gamma(
    images: Images, gamma: Amount, gain: Amount = 1.0, *, value_range: ValueRange = None
) -> Transformed:
    """`gain * images ** gamma`, on a scale from 0 to 1, clipped.

    Args:
        images: [batch, height, width, channels], one image, clips, or a `Sample`. They are uint8,
            uint16, or floats from 0 to 1.
        gamma: A positive number, or one for each image. Above 1 it darkens the middle tones.
        gain: A factor on the result.
        value_range: (black, white), for images on another scale, as in `adjust_brightness`.

    Returns:
        The images or `Sample`, in the same dtype and on the same scale.

    >>> import numpy as np
    >>> adjust_gamma(np.uint8([[[0, 128, 255]]]), 2).tolist()
    [[[0, 64, 255]]]
    """
    sample = _sample.checked(images)
    gamma = _inputs.amount("gamma", gamma, sample.images, 0, above=True)
    gain = _inputs.amount("gain", gain, sample.images, 0)
    return _photos.recolor(_gamma_one, sample, value_range, gamma, gain)


def grayscale(images: Images, *, value_range: ValueRange = None) -> Transformed:
    """Puts the luma, `0.299 R + 0.587 G + 0.114 B`, in every channel.

    Args:
        images: [batch, height, width, channels], one image, clips, or a `Sample`. They are uint8,
            uint16, or floats from 0 to 1.
        value_range: (black, white), for images on another scale, as in `adjust_brightness`.

    Returns:
        The images or `Sample`, in the same dtype and on the same scale.

    >>> import numpy as np
    >>> grayscale(np.uint8([[[255, 0, 0]]])).tolist()
    [[[76, 76, 76]]]
    """
    return _photos.recolor(_grayscale_one, _sample.checked(images), value_range, rgb="grayscale")
