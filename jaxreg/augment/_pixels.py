"""Conversions between an image's dtype and the floats that it is computed in."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

from jaxreg._core import dtypes


def white(image: Array) -> float:
    """The brightest value of the image's dtype."""
    return 255.0 if image.dtype == np.uint8 else 1.0


def clip(values: Array, low: ArrayLike, high: ArrayLike) -> Array:
    """`jnp.clip` with the whole gradient, not half, at the ends, where many pixels lie."""
    values = jnp.where(values < low, low, values)
    return jnp.where(values > high, high, values)


def whole(values: Array) -> Array:
    """The nearest int32, for floats within ±2**22. It is faster than a cast, which checks range."""
    # In this sum, the last bit of a float32 is worth exactly 1.
    offset = np.float32(3 * 2**22)
    total = lax.stop_gradient(values).astype(np.float32) + offset
    return lax.bitcast_convert_type(total, np.int32) - offset.view(np.int32)


def narrow(values: Array, dtype: DTypeLike) -> Array:
    """Floats that are within the dtype's range, rounded to it."""
    return (whole(values) if dtype == np.uint8 else values).astype(dtype)


def saturate(values: Array, like: Array) -> Array:
    """Floats clipped to the range from black to white, in the dtype of `like`."""
    return narrow(clip(values, 0.0, white(like)), like.dtype)


def to_levels(image: Array) -> Array:
    """The nearest of the 256 grey levels, as uint8."""
    if image.dtype == np.uint8:
        return image
    return narrow(clip(dtypes.widen(image), 0.0, 1.0) * 255, np.uint8)


def from_levels(levels: Array, like: Array) -> Array:
    """Grey levels from 0 to 255, in the dtype and range of `like`."""
    if like.dtype == np.uint8:
        return levels.astype(np.uint8)
    return (levels.astype(dtypes.wide(like.dtype)) / 255).astype(like.dtype)


def take(table: Array, index: Array) -> Array:
    """`table[index]` for indices that are in range, without the cost of checking them."""
    return table.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def runs(values: Array, starts: Array, length: int) -> Array:
    """`length` consecutive values from each start. A run that does not fit is moved inwards."""
    return jax.vmap(
        lambda start: lax.dynamic_slice(values, [start], [length], allow_negative_indices=False)
    )(starts)


def rows(image: Array) -> Array:
    """The image as [height, width * channels]. Loops over a last axis of 3 vectorize badly."""
    return image.reshape(len(image), -1)


def along_row(values: Array, width: int) -> Array:
    """One number, or one for each channel, laid out to broadcast against `rows`."""
    return jnp.tile(values, width)[None] if values.ndim else values


def box_mask(
    shape: tuple[int, ...], top: ArrayLike, left: ArrayLike, height: ArrayLike, width: ArrayLike
) -> Array:
    """True inside the box, for an image of this shape that is laid out as `rows`."""

    def covers(count: int, start: ArrayLike, length: ArrayLike) -> Array:
        # Unsigned, what lies before the start wraps round and so fails the same comparison.
        offset = jnp.arange(count, dtype=np.int32) - jnp.asarray(start).astype(np.int32)
        return offset.astype(np.uint32) < jnp.asarray(length).astype(np.uint32)

    across = covers(shape[1] * shape[2], left * shape[2], width * shape[2])
    return covers(shape[0], top, height)[:, None] & across[None]
