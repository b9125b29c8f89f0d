"""Conversions between an image's dtype and the floats that it is computed in."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

from jaxreg._core import checks


def white(image: Array) -> float:
    """The brightest value of the image's dtype."""
    return 255.0 if image.dtype == np.uint8 else 1.0


def widen(image: Array) -> Array:
    """The same values as floats of at least 32 bits."""
    return image.astype(checks.wide_dtype(image.dtype))


def clip(values: Array, low: ArrayLike, high: ArrayLike) -> Array:
    """`jnp.clip` with the whole gradient, not half, at the ends, where many pixels lie."""
    values = jnp.where(values < low, low, values)
    return jnp.where(values > high, high, values)


def narrow(values: Array, dtype: DTypeLike) -> Array:
    """Floats that are within the dtype's range, rounded to it."""
    if dtype != np.uint8:
        return values.astype(dtype)
    # Adding 2**23 leaves the rounded value in the low bits. A cast would check the range first.
    return lax.bitcast_convert_type(values.astype(np.float32) + 2.0**23, np.int32).astype(np.uint8)


def saturate(values: Array, like: Array) -> Array:
    """Floats clipped to the range from black to white, in the dtype of `like`."""
    return narrow(clip(values, 0.0, white(like)), like.dtype)


def to_levels(image: Array) -> Array:
    """The nearest of the 256 grey levels, as uint8."""
    if image.dtype == np.uint8:
        return image
    return narrow(clip(lax.stop_gradient(widen(image)), 0.0, 1.0) * 255, np.uint8)


def from_levels(levels: Array, like: Array) -> Array:
    """Grey levels from 0 to 255, in the dtype and range of `like`."""
    if like.dtype == np.uint8:
        return levels.astype(np.uint8)
    return (levels.astype(checks.wide_dtype(like.dtype)) / 255).astype(like.dtype)


def take(table: Array, index: Array) -> Array:
    """`table[index]`, without the cost of NumPy's negative indices."""
    return table.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def rows(image: Array) -> Array:
    """The image as [height, width * channels]. Loops over a last axis of 3 vectorize badly."""
    return image.reshape(len(image), -1)


def along_row(values: Array, width: int) -> Array:
    """One number, or one for each channel, laid out to broadcast against `rows`."""
    return jnp.tile(values, width)[None] if values.ndim else values
