"""Operations that remap each channel's grey levels.

The `*_one` functions act on one image and check nothing.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxreg._core import checks, cpu, dtypes
from jaxreg.augment import _batch, _inputs, _pixels
from jaxreg.augment._inputs import Amount


def invert_one(image: Array) -> Array:
    return jnp.asarray(_pixels.white(image), image.dtype) - image


def solarize_one(image: Array, threshold: Array) -> Array:
    return jnp.where(dtypes.widen(image) >= threshold, invert_one(image), image)


def posterize_one(image: Array, bits: Array) -> Array:
    mask = (0xFF00 >> jnp.round(bits).astype(np.int32)).astype(np.uint8)
    return jnp.where(bits >= 8, image, _pixels.from_levels(_pixels.to_levels(image) & mask, image))


def autocontrast_one(image: Array) -> Array:
    rows, (_, width, channels) = _pixels.rows(image), image.shape
    # Whole rows are reduced first, which vectorizes.
    low = dtypes.widen(rows.min(0).reshape(width, channels).min(0))
    span = dtypes.widen(rows.max(0).reshape(width, channels).max(0)) - low
    low, span = jnp.where(span > 0, low, 0), jnp.where(span > 0, span, _pixels.white(image))
    gain = _pixels.white(image) / span
    return _pixels.saturate((dtypes.widen(image) - low[None, None]) * gain[None, None], image)


def equalize_one(image: Array) -> Array:
    channels = image.shape[2]
    bins = (
        _pixels.to_levels(image).astype(np.int32)
        + 256 * np.arange(channels, dtype=np.int32)[None, None]
    )
    counts = jnp.zeros(256 * channels, np.int32).at[bins.ravel()]
    counts = counts.add(1, mode="promise_in_bounds", wrap_negative_indices=False).reshape(-1, 256)
    darker = jnp.cumsum(counts, 1, np.int32) - counts
    # Pillow's rule: the pixels below the brightest level in use are spread over 255 steps.
    step = lax.div(jnp.where(counts > 0, darker, 0).max(1, keepdims=True), np.int32(255))
    spread = jnp.minimum(lax.div(darker + (step >> 1), jnp.maximum(step, 1)), 255)
    table = cpu.stored(_pixels.from_levels(spread, image).ravel())
    return jnp.where(step.reshape(1, 1, -1) > 0, _pixels.take(table, bins), image)


_invert, _solarize, _posterize, _autocontrast = map(
    _batch.per_image(), (invert_one, solarize_one, posterize_one, autocontrast_one)
)


@_batch.batched()
def _equalize(images: Array) -> Array:
    return _batch.one_by_one(lambda image, _: equalize_one(image), images)


def invert(images: ArrayLike) -> Array:
    """The negative: `255 - images` in uint8, and `1 - images` in floats.

    >>> invert(np.uint8([[[0, 100, 255]]])).tolist()
    [[[255, 155, 0]]]
    """
    return _invert(_inputs.photos(images))


def solarize(images: ArrayLike, threshold: Amount) -> Array:
    """Inverts the values at or above `threshold`, which is in the images' own units.

    >>> solarize(np.uint8([[[0, 100, 200]]]), 128).tolist()
    [[[0, 100, 55]]]
    """
    images = _inputs.photos(images)
    threshold = _inputs.amount("threshold", threshold, images, 0)
    if not checks.is_traced(threshold):
        known, is_bytes = np.asarray(threshold).astype(np.float64), images.dtype == np.uint8
        if ((known > 0) & (known < 1) if is_bytes else known > 2).any():
            raise ValueError(
                f"threshold must be in the units of the {images.dtype} images, where mid-grey is "
                f"{128 if is_bytes else 0.5}, got {checks.show(threshold)}."
            )
    return _solarize(images, threshold)


def posterize(images: ArrayLike, bits: Amount) -> Array:
    """Keeps the highest `bits` of each 8-bit level. Floats are first rounded to those levels.

    `bits` is from 0, which gives black, to 8, which changes nothing.

    >>> posterize(np.uint8([[[63, 100, 255]]]), 2).tolist()
    [[[0, 64, 192]]]
    """
    images = _inputs.photos(images)
    bits = _inputs.amount("bits", bits, images, 0, 8)
    if not checks.is_traced(bits) and (np.asarray(bits) % 1).any():
        raise ValueError(f"bits must be a whole number from 0 to 8, got {checks.show(bits)}.")
    return _posterize(images, bits)


def autocontrast(images: ArrayLike) -> Array:
    """Stretches each channel of each image from black to white. A flat channel stays as it is.

    >>> autocontrast(np.uint8([[[50], [60], [100]]])).tolist()
    [[[0], [51], [255]]]
    """
    return _autocontrast(_inputs.photos(images))


def equalize(images: ArrayLike) -> Array:
    """Flattens the 256-bin histogram of each channel of each image, exactly as Pillow does.

    A channel with fewer than 255 pixels below its brightest level stays as it is.

    >>> dim = np.repeat(np.uint8([10, 11, 12, 13]), 255).reshape(4, 255, 1)
    >>> equalize(dim)[:, 0, 0].tolist()
    [0, 85, 170, 255]
    """
    return _equalize(_inputs.photos(images))
