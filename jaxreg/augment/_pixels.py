"""Conversions between an image's dtype and the floats that it is computed in, and its layouts."""

import functools
import operator
from collections.abc import Callable, Iterable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

from jaxreg._core import cpu, dtypes

_WHITE = {np.dtype(np.uint8): 255.0, np.dtype(np.uint16): 65535.0}


def has_levels(image: Array) -> bool:
    """Whether the dtype is one that holds intensities, not labels."""
    return image.dtype in _WHITE or jnp.issubdtype(image.dtype, jnp.floating)


def white(image: Array) -> float:
    """The brightest value of the image's dtype."""
    return _WHITE.get(image.dtype, 1.0)


def is_off_scale(values: Array) -> Array:
    """Whether floats lie further outside 0 to 1 than overshoot or added noise would take them."""
    return jnp.abs(dtypes.widen(values) - 0.5) > 1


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


def narrow(values: Array, dtype: DTypeLike, overshoots: bool = False) -> Array:
    """Floats rounded to the dtype. They are within its range, unless a filter `overshoots`."""
    if (top := _WHITE.get(np.dtype(dtype))) is None:
        return values.astype(dtype)
    # NVIDIA's assembler miscompiles a store of the low bits of `whole`: every pixel turns white.
    return cpu.unless_on_cpu(
        lambda values: jnp.round(values).astype(dtype),
        lambda values: whole(values).astype(dtype),
        lax.stop_gradient(clip(values, 0.0, top) if overshoots else values),
    )


def saturate(values: Array, like: Array) -> Array:
    """Floats clipped to the range from black to white, in the dtype of `like`."""
    return narrow(clip(values, 0.0, white(like)), like.dtype)


def to_levels(image: Array) -> Array:
    """The nearest of the 256 grey levels, as uint8."""
    if image.dtype == np.uint8:
        return image
    return narrow(dtypes.widen(image) * (255 / white(image)), np.uint8, overshoots=True)


def from_levels(levels: Array, like: Array) -> Array:
    """Grey levels from 0 to 255, in the dtype and range of `like`."""
    if like.dtype == np.uint8:
        return levels.astype(np.uint8)
    return narrow(levels.astype(dtypes.wide(like.dtype)) * white(like) / 255, like.dtype)


def total(terms: Iterable[Array]) -> Array:
    """`sum`, which would start by adding a zero."""
    return functools.reduce(operator.add, terms)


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
    return lax.collapse(image, image.ndim - 2)


def per_channel(reduce: Callable[..., Array], image: Array) -> Array:
    """A reduction, such as `jnp.min`, over the pixels of each channel."""

    def by_rows(image: Array) -> Array:
        # Whole rows vectorize. Stored, their result is not merged back into one slow reduction.
        return reduce(cpu.stored(reduce(rows(image), 0)).reshape(image.shape[1:]), 0)

    return cpu.instead(by_rows, lambda image: reduce(image, (0, 1)), image)


def along_row(values: Array, width: int) -> Array:
    """One number, or one for each channel, laid out to broadcast against `rows`."""
    return jnp.tile(values, width)[None] if values.ndim else values


def covers(count: int, start: ArrayLike, length: ArrayLike) -> Array:
    """For each index below `count`, whether it is one of the `length` from `start` on."""
    # Unsigned, what lies before the start wraps round and so fails the same comparison.
    offset = jnp.arange(count, dtype=np.int32) - jnp.asarray(start).astype(np.int32)
    return offset.astype(np.uint32) < jnp.asarray(length).astype(np.uint32)


def box_mask(
    shape: tuple[int, ...], top: ArrayLike, left: ArrayLike, height: ArrayLike, width: ArrayLike
) -> Array:
    """True inside the box, for an image of this shape that is laid out as `rows`."""
    across = covers(shape[1] * shape[2], left * shape[2], width * shape[2])
    return covers(shape[0], top, height)[:, None] & across[None]


class ByValue:
    """Computes an output of this size as one flat array, in which each value has its own index.

    An accelerator then does all of the reads and sums in one kernel. If the channels of a pixel
    share an index, it writes the indices and the weights to memory first.
    """

    def __init__(self, image: Array, size: tuple[int, int]) -> None:
        self.image, self.shape = image, (*size, image.shape[2])

    def spread(self, values: Array) -> Array:
        """Values that broadcast to [height, width, channels], in this layout."""
        return jnp.broadcast_to(values, self.shape).ravel()

    def read(self, pixel: Array) -> Array:
        """The image's values at these pixels, which are counted row by row."""
        channel = self.spread(jnp.arange(self.shape[2], dtype=np.int32))
        return take(self.image.ravel(), pixel * self.shape[2] + channel)

    def read_or(self, pixel: Array, exists: Array, fill: Array) -> Array:
        """The same, with the fill wherever no pixel exists."""
        return jnp.where(exists, self.read(pixel), fill)


class ByPixel(ByValue):
    """The same, with one index for all the channels of a pixel."""

    def spread(self, values: Array) -> Array:
        return values

    def read(self, pixel: Array) -> Array:
        return take(lax.collapse(self.image, 0, 2), pixel[..., 0])

    def read_or(self, pixel: Array, exists: Array, fill: Array) -> Array:
        # The indices vectorize on their own, but not in one loop with the reads.
        pixel = jnp.where(exists, pixel, -1)
        return cpu.apart(lambda: jnp.where(pixel < 0, fill, self.read(jnp.maximum(pixel, 0))))
