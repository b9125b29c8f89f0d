"""Operations that remap each channel's grey levels.

The `*_one` functions act on one image and check nothing.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxreg._core import checks, cpu, dtypes
from jaxreg.augment import _batch, _inputs, _photos, _pixels, _sample
from jaxreg.augment._inputs import Amount
from jaxreg.augment._photos import ValueRange
from jaxreg.augment._sample import Images, Sample, Transformed


def invert_one(image: Array) -> Array:
    if jnp.issubdtype(image.dtype, jnp.integer):
        return ~image
    return (1 - dtypes.widen(image)).astype(image.dtype)


def solarize_one(image: Array, threshold: Array) -> Array:
    return jnp.where(dtypes.widen(image) >= threshold, invert_one(image), image)


def posterize_one(image: Array, bits: Array) -> Array:
    mask = (0xFF00 >> jnp.round(bits).astype(np.int32)).astype(np.uint8)
    return jnp.where(
        (bits >= 8) | jnp.isnan(image),
        image,
        _pixels.from_levels(_pixels.to_levels(image) & mask, image),
    )


def autocontrast_one(image: Array) -> Array:
    low, high = (dtypes.widen(_pixels.per_channel(end, image)) for end in (jnp.min, jnp.max))
    span = high - low
    low, span = jnp.where(span > 0, low, 0), jnp.where(span > 0, span, _pixels.white(image))
    gain = _pixels.white(image) / span
    return _pixels.saturate((dtypes.widen(image) - low[None, None]) * gain[None, None], image)


@cpu.staged
def _equalizing_table(bins: Array, image: Array) -> tuple[Array, Array]:
    """The new value of each level of each channel, and whether each channel is changed at all."""
    counts = jnp.zeros(256 * image.shape[2], np.int32).at[bins.ravel()]
    counts = counts.add(1, mode="promise_in_bounds", wrap_negative_indices=False).reshape(-1, 256)
    darker = jnp.cumsum(counts, 1, np.int32) - counts
    # Pillow's rule: the pixels below the brightest level in use are spread over 255 steps.
    step = lax.div(jnp.where(counts > 0, darker, 0).max(1, keepdims=True), np.int32(255))
    spread = jnp.minimum(lax.div(darker + (step >> 1), jnp.maximum(step, 1)), 255)
    return _pixels.from_levels(spread, image).ravel(), step.reshape(1, 1, -1) > 0


def equalize_one(image: Array) -> Array:
    offsets = 256 * jnp.arange(image.shape[2], dtype=np.int32)[None, None]
    bins = _pixels.to_levels(image).astype(np.int32) + offsets
    table, changes = _equalizing_table(bins, image)
    return jnp.where(changes & ~jnp.isnan(image), _pixels.take(table, bins), image)


def invert(images: Images, *, value_range: ValueRange = None) -> Transformed:
    """The negative: `white - images`.

    Args:
        images: [batch, height, width, channels], one image, clips, or a `Sample`. They are uint8,
            uint16, or floats from 0 to 1.
        value_range: (black, white), for images on another scale, as in `adjust_brightness`.

    Returns:
        The images or `Sample`, in the same dtype and on the same scale.

    >>> invert(np.uint8([[[0, 100, 255]]])).tolist()
    [[[255, 155, 0]]]
    """
    return _photos.recolor(invert_one, _sample.checked(images), value_range)


@_batch.per_example()
def _solarize(example: Sample, threshold: Array, *, value_range: Any) -> Sample:
    threshold = _photos.to_unit(threshold, value_range)
    solarized = _batch.on_images(lambda image: solarize_one(image, threshold))
    return _photos.within(value_range, solarized, example)


def solarize(images: Images, threshold: Amount, *, value_range: ValueRange = None) -> Transformed:
    """Inverts the brightest values.

    Args:
        images: [batch, height, width, channels], one image, clips, or a `Sample`. They are uint8,
            uint16, or floats from 0 to 1.
        threshold: The lowest value to invert, in the images' own units, or one for each image.
        value_range: (black, white), for images on another scale, as in `adjust_brightness`.

    Returns:
        The images or `Sample`, in the same dtype and on the same scale.

    >>> solarize(np.uint8([[[0, 100, 200]]]), 128).tolist()
    [[[0, 100, 55]]]
    """
    sample = _sample.checked(images)
    ends = _photos.checked(sample.images, value_range)
    black, white = (
        (0, _pixels.white(sample.images)) if ends is None else (ends[0].min(), ends[1].max())
    )
    given = _inputs.amount("threshold", threshold, sample.images)
    share = (given - black) / (white - black)
    given = _inputs.require(
        given,
        (share >= 0) & (share <= 2) & ((white < 255) | (given <= 0) | (given >= 1)),
        f"threshold must be in the units of the {sample.images.dtype} images, got "
        f"{checks.show(threshold)}. By default, mid-grey is 128 in uint8 and 0.5 in floats.",
    )
    return _solarize(sample, given, value_range=ends)


def posterize(images: Images, bits: Amount, *, value_range: ValueRange = None) -> Transformed:
    """Keeps the highest bits of each 8-bit level.

    Args:
        images: [batch, height, width, channels], one image, clips, or a `Sample`. They are uint8,
            uint16, or floats from 0 to 1.
        bits: From 0, which gives black, to 8, which changes nothing.
        value_range: (black, white), for images on another scale, as in `adjust_brightness`.

    Returns:
        The images or `Sample`, in the same dtype and on the same scale.

    >>> posterize(np.uint8([[[63, 100, 255]]]), 2).tolist()
    [[[0, 64, 192]]]
    """
    sample = _sample.checked(images)
    bits = _inputs.whole("bits", _inputs.amount("bits", bits, sample.images, 0, 8))
    return _photos.recolor(posterize_one, sample, value_range, bits)


def autocontrast(images: Images, *, value_range: ValueRange = None) -> Transformed:
    """Stretches each channel of each image from black to white. A flat channel stays as it is.

    Args:
        images: [batch, height, width, channels], one image, clips, or a `Sample`. They are uint8,
            uint16, or floats from 0 to 1.
        value_range: (black, white), for images on another scale, as in `adjust_brightness`.

    Returns:
        The images or `Sample`, in the same dtype and on the same scale.

    >>> autocontrast(np.uint8([[[50], [60], [100]]])).tolist()
    [[[0], [51], [255]]]
    """
    return _photos.recolor(autocontrast_one, _sample.checked(images), value_range)


@_batch.batched()
def _equalize(batch: Sample, *, value_range: Any) -> Sample:
    equalized = _batch.on_images(equalize_one)
    return cpu.one_by_one(lambda one, _: _photos.within(value_range, equalized, one), batch)


def equalize(images: Images, *, value_range: ValueRange = None) -> Transformed:
    """Flattens the 256-bin histogram of each channel of each image, exactly as Pillow does.

    A channel with fewer than 255 pixels below its brightest level stays as it is.

    Args:
        images: [batch, height, width, channels], one image, clips, or a `Sample`. They are uint8,
            uint16, or floats from 0 to 1.
        value_range: (black, white), for images on another scale, as in `adjust_brightness`.

    Returns:
        The images or `Sample`, in the same dtype and on the same scale.

    >>> dim = np.repeat(np.uint8([10, 11, 12, 13]), 255).reshape(4, 255, 1)
    >>> equalize(dim)[:, 0, 0].tolist()
    [0, 85, 170, 255]
    """
    sample = _sample.checked(images)
    return _equalize(sample, value_range=_photos.checked(sample.images, value_range))
