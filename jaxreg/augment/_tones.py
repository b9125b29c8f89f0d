"""The formulas of brightness, contrast, saturation and hue, which chain without rounding."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg._core import cpu, dtypes
from jaxreg.augment import _pixels

# ITU-R 601 luma in 16-bit fixed point: the weights sum to exactly 1, even in float32.
_LUMA = (19595 / 65536, 38470 / 65536, 7471 / 65536)


class Tones(NamedTuple):
    """An image's values as wide floats. In RGB, each also has its pixel's red, green and blue.

    Each value then follows from the stored image alone, so a chain of steps is one kernel. What
    is computed once for a pixel, such as its luma, would be written to memory and read back.
    """

    values: Array
    rgb: list[Array]
    white: float
    rounds: bool

    def map(self, function: Callable[[Array], Array]) -> "Tones":
        values, *rgb = (
            _pixels.clip(function(x), 0.0, self.white) for x in (self.values, *self.rgb)
        )
        return self._replace(values=values, rgb=rgb)


Step: TypeAlias = Callable[[Tones, Any], Tones]


def _broadcast(image: Array) -> list[Array]:
    return [jnp.broadcast_to(plane, image.shape) for plane in jnp.split(image, 3, -1)]


def _gathered(image: Array) -> list[Array]:
    """The same. XLA would move a broadcast to after the arithmetic, and store what comes before."""
    return [jnp.take(image, np.full(3, channel, np.int32), 2, mode="clip") for channel in range(3)]


def _at_once(steps: Sequence[Step], pillow: bool, image: Array, amounts: list[Any]) -> Array:
    rgb = cpu.instead(_broadcast, _gathered, image) if image.shape[2] == 3 else []
    values, *rgb = map(dtypes.widen, (image, *rgb))
    tones = Tones(values, rgb, _pixels.white(image), pillow and image.dtype == np.uint8)
    for step, amount in zip(steps, amounts, strict=True):
        tones = step(tones, amount)
    return _pixels.narrow(tones.values, image.dtype)


def _in_turn(steps: Sequence[Step], image: Array, amounts: list[Any]) -> Array:
    """The same for floats, a step at a time. Its gradient need not pass back three more images."""
    values = dtypes.widen(image)
    for step, amount in zip(steps, amounts, strict=True):
        # The hue reads each value many times.
        values = cpu.stored(values) if step is hue and len(steps) > 1 else values
        rgb = jnp.split(values, 3, -1) if image.shape[2] == 3 else []
        values = step(Tones(values, rgb, 1.0, False), amount).values
    return values.astype(image.dtype)


def adjust(image: Array, *changes: tuple[Step, Any], pillow: bool) -> Array:
    """Applies each step by its amount. Like `pillow`, it can round what uint8 is blended with."""
    steps = [step for step, _ in changes]
    amounts = [amount for _, amount in changes]
    amounts = jax.tree.map(lambda x: jnp.asarray(x, dtypes.wide(image.dtype)), amounts)
    at_once = functools.partial(_at_once, steps, pillow)
    if jnp.issubdtype(image.dtype, jnp.integer):
        return at_once(image, amounts)
    return cpu.instead(functools.partial(_in_turn, steps), at_once, image, amounts)


def _luma(rgb: Any) -> Array:
    return _pixels.total(weight * plane for weight, plane in zip(_LUMA, rgb, strict=True))


def blend(tones: Tones, base: Array, factor: Array) -> Tones:
    """`base` at factor 0 and the image, exactly, at factor 1."""
    # Pillow's base is an 8-bit image. A large factor would magnify the difference.
    base = jnp.floor(base + 0.5) if tones.rounds else base
    return tones.map(lambda x: x + (factor - 1) * (x - base))


def brightness(tones: Tones, factor: Array) -> Tones:
    return tones.map(lambda x: factor * x)


def contrast(tones: Tones, factor: Array) -> Tones:
    means = _pixels.per_channel(jnp.mean, tones.values)
    return blend(tones, _luma(means) if tones.rgb else means.mean(), factor)


def saturation(tones: Tones, factor: Array) -> Tones:
    return blend(tones, cpu.to_rgb(_luma(tones.rgb)), factor) if tones.rgb else tones


@cpu.staged
def _from_primaries(shift: Array) -> Array:
    """The shift less the hues of red, green and blue, in sixths of a turn from -5 to 1."""
    offset = 6 * shift - jnp.asarray([[[0, 2, 4]]], shift.dtype)
    return offset - 6 * jnp.ceil((offset - 1) / 6)


def hue(tones: Tones, shift: Array) -> Tones:
    """It comes last in a chain, since it does not bring `rgb` up to date."""
    if not tones.rgb:
        return tones
    red, green, blue = tones.rgb
    high = jnp.maximum(jnp.maximum(red, green), blue)
    chroma = high - jnp.minimum(jnp.minimum(red, green), blue)
    # The hue in sixths of a turn, times the chroma. Kept so, it needs no division, even for greys.
    angle = jnp.where(green == high, blue - red + 2 * chroma, red - green + 4 * chroma)
    angle = jnp.where(red == high, green - blue, angle)
    high, chroma, angle = map(cpu.to_rgb, (high, chroma, angle))
    # A channel is the lower, the farther round the circle its primary is, the shorter way.
    away = jnp.abs(angle + _from_primaries(shift) * chroma)
    turned = high - _pixels.clip(jnp.minimum(away, 6 * chroma - away) - chroma, 0.0, chroma)
    return tones._replace(values=turned, rgb=[])
