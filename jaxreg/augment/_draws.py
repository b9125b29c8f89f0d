"""An image's random numbers: a function of the key and of its position in the batch only."""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core import bits, cpu

# How often a random box is drawn before giving up.
TRIES = 10


class Draws(NamedTuple):
    """The batch's key and one image's position. Each method gives one fixed set of numbers."""

    key: Array
    position: Array

    @cpu.staged
    def uniform(self, count: int) -> Array:
        """Independent float32 values strictly between 0 and 1."""
        index = self.position * np.uint32(count) + jnp.arange(count, dtype=np.uint32)
        return ((bits.words_at(self.key, index) >> 9).astype(np.float32) + 0.5) * 2.0**-23

    def noise(self, index: Array, count: int) -> Array:
        """Some of the image's `count` uint32 words, which are independent of `uniform`."""
        return bits.words_at(
            self.key, self.position * np.uint32(count) + index.astype(np.uint32), 1
        )


# The `in_axes` that map over the images of a batch.
EACH = Draws(None, 0)  # pyright: ignore[reportArgumentType]


def between(uniform: Array, low: ArrayLike, high: ArrayLike) -> Array:
    """Uniform from `low` to `high`."""
    return uniform * (jnp.asarray(high) - low) + low


def below(uniform: Array, count: ArrayLike) -> Array:
    """Uniform over the whole numbers from 0 to `count - 1`, as floats."""
    return jnp.floor(uniform * count)


def box_sides(
    uniform: Array, area: int, scale: tuple[Array, Array], ratio: tuple[Array, Array]
) -> tuple[Array, Array]:
    """Whole sides (a, b), from two rows of draws: ab / area is uniform and a / b log-uniform."""
    pixels = area * between(uniform[0], *scale)
    aspect = jnp.exp(between(uniform[1], jnp.log(ratio[0]), jnp.log(ratio[1])))
    return jnp.round(jnp.sqrt(pixels * aspect)), jnp.round(jnp.sqrt(pixels / aspect))


def first(fits: Array, tries: Array, otherwise: ArrayLike) -> Array:
    """The first of the `tries` that fits."""
    result = jnp.asarray(otherwise, tries.dtype)
    for index in reversed(range(len(tries))):
        result = jnp.where(fits[index], tries[index], result)
    return result


def symmetric_beta(radial: Array, angular: Array, alpha: Array) -> Array:
    """Beta(alpha, alpha) from two uniform draws, exactly and with no rejection loop.

    Bailey's polar method gives Student's T with n = 2 alpha degrees of freedom as
    sqrt(n (1 / p - 1)) cos(2 pi angular), where p = radial ** (1 / alpha). Then
    (1 + T / sqrt(n + T^2)) / 2 has the Beta law. It is written here so that nothing overflows.
    """
    log_p = jnp.log(radial) / alpha
    side = jnp.cos(np.pi * angular) * jnp.sqrt(-jnp.expm1(log_p))
    return jnp.clip(0.5 + 0.5 * side / jnp.sqrt(jnp.exp(log_p) + side**2), 0, 1)


def clipped_box(
    uniform: Array, sides: Sequence[int], lengths: Sequence[Array]
) -> tuple[Array, ...]:
    """(top, left, height, width) of what the image holds of a box about a uniform pixel."""
    starts, kept = [], []
    for axis, (side, length) in enumerate(zip(sides, lengths, strict=True)):
        start = below(uniform[axis], side) - jnp.floor(length / 2)
        starts.append(jnp.maximum(start, 0))
        kept.append(jnp.minimum(start + length, side) - starts[axis])
    return *starts, *kept
