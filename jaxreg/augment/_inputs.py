"""Checks on images and on the arguments that several transforms share."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core import checks

Interpolation: TypeAlias = Literal["nearest", "bilinear"]
Size: TypeAlias = int | Sequence[int]
Amount: TypeAlias = ArrayLike | Sequence[ArrayLike]
Interval: TypeAlias = Sequence[ArrayLike]
FillLike: TypeAlias = Amount | str


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Fill:
    """What stands in for missing pixels: a `value`, or one for each channel, or a named rule."""

    value: Any
    mode: str = dataclasses.field(default="constant", metadata={"static": True})


def images(value: ArrayLike) -> Array:
    """One image or a batch, channels last, of any real dtype."""
    result = checks.array("images", value)
    shape = result.shape
    if jnp.issubdtype(result.dtype, jnp.complexfloating):
        raise TypeError(f"images must be real, got {checks.show(result)}.")
    layout = f"images must be [batch, height, width, channels] or one image, got shape {shape}."
    if result.ndim < 3:
        raise ValueError(f"{layout} Give a grey image a channel axis with images[..., None].")
    if result.ndim > 4:
        raise ValueError(f"{layout} Merge the leading axes, or map over them with jax.vmap.")
    height, width, channels = shape[-3:]
    if 0 in (height, width, channels):
        raise ValueError(f"{layout} An image needs at least one pixel and one channel.")
    if max(height, width) > 2**21 or height * width * channels > 2**30:
        raise ValueError(
            f"images must have sides of at most 2**21 and at most 2**30 values each, got shape "
            f"{shape}. Cut them into tiles."
        )
    if channels > 4 and height in (1, 3) and height != width:
        raise ValueError(
            f"{layout} That looks channels-first: convert it with jnp.moveaxis(images, -3, -1)."
        )
    if result.ndim == 3 and channels > 4 and (channels == width or channels > 16):
        raise ValueError(
            f"{layout} That looks like a batch with no channel axis: pass images[..., None]. If "
            f"it is one image with {channels} channels, pass images[None]."
        )
    return result


def has_levels(images: Array) -> bool:
    """Whether the dtype is one that holds intensities, not labels."""
    return images.dtype == np.uint8 or jnp.issubdtype(images.dtype, jnp.floating)


@jax.jit
def _extremes(images: Array) -> Array:
    return jnp.stack([images.min(), images.max()])


def photos(value: ArrayLike) -> Array:
    """Images for a colour operation: grey or RGB, in uint8 or in floats from 0 to 1."""
    result = images(value)
    if not has_levels(result):
        raise TypeError(
            f"images must be uint8 (0 to 255) or floats (0 to 1), got {checks.show(result)}. "
            "Convert them with images.astype(jnp.uint8)."
        )
    if result.shape[-1] not in (1, 3):
        raise ValueError(
            f"images must have 1 or 3 channels, on the last axis, got shape {result.shape}. Drop "
            "an alpha channel with images[..., :3], or add a missing axis with images[..., None]."
        )
    if result.dtype != np.uint8 and result.size and not checks.is_traced(result):
        extremes = _extremes(result)
        if not checks.is_traced(extremes):
            low, high = np.asarray(extremes).astype(np.float64)
            # The margin admits the overshoot of a resampling filter or of added noise.
            if low < -0.5 or high > 1.5:
                raise ValueError(
                    f"images must be from 0 to 1 if they are floats, got values from {low:.3g} to "
                    f"{high:.3g}. Divide by 255, and normalize only after colour operations."
                )
    return result


def interpolation(value: str, images: Array) -> str:
    """A way to sample between pixels that suits the dtype."""
    checks.choice("interpolation", value, ("nearest", "bilinear"))
    if value != "nearest" and not has_levels(images):
        raise TypeError(
            f"images of dtype {images.dtype} look like labels, which must not be blended. Pass "
            "interpolation='nearest' for a mask, or convert a picture to uint8 or float32."
        )
    return value


def _numbers(name: str, value: Any) -> Any:
    if not isinstance(value, list | tuple):
        return value
    traced = any(map(checks.is_traced, jax.tree.leaves(value)))
    return checks.array(name, value) if traced else checks.on_host(name, value)


def amount(
    name: str,
    value: Amount,
    images: Array,
    low: float = -math.inf,
    high: float = math.inf,
    *,
    above: bool = False,
    shape: tuple[int, ...] = (),
) -> Any:
    """A magnitude of the given shape, shared by the batch, or one for each image."""
    result = _numbers(name, value)
    checks.number(name, result, low, high, above=above, scalar=False)
    if np.shape(result) not in (shape, images.shape[:-3] + shape):
        one = f"an array of shape {shape}" if shape else "a number"
        raise ValueError(
            f"{name} must be {one}, or one for each image, got shape {np.shape(result)} for images "
            f"of shape {images.shape}."
        )
    return result


def _two(name: str, value: Any, expected: str) -> tuple[Any, Any]:
    if not (len(value) == 2 if isinstance(value, list | tuple) else np.shape(value) == (2,)):
        raise ValueError(f"{name} must be {expected}, got {checks.show(value)}.")
    return value[0], value[1]


def pair(name: str, value: Any, expected: str) -> tuple[Any, Any]:
    """Two values, from two or from one that stands for both."""
    if isinstance(value, list | tuple) or np.ndim(value):
        return _two(name, value, f"one number or {expected}")
    return value, value


def size(name: str, value: Size, low: int = 1) -> tuple[int, int]:
    """A height and a width that shape the program."""
    height, width = pair(name, value, "(height, width)")
    return checks.integer(name, height, low), checks.integer(name, width, low)


def interval(name: str, value: Interval, high: float = math.inf) -> tuple[Any, Any]:
    """The positive ends of a range to draw from."""
    ends = _two(name, value, "a pair (low, high)")
    for end in ends:
        checks.number(name, end, 0, high, above=True)
    if not any(map(checks.is_traced, ends)) and float(ends[0]) > float(ends[1]):
        raise ValueError(f"{name} must be (low, high), in that order, got {checks.show(value)}.")
    return ends


def fill(value: FillLike, images: Array, rules: Sequence[str] = ("edge", "reflect")) -> Fill:
    """A value that the images' dtype holds, one for each channel, or one of the named `rules`."""
    if isinstance(value, str):
        if value not in rules:
            options = "".join(f", or {rule!r}" for rule in rules)
            raise ValueError(
                f"fill must be a number, or one for each channel{options}, got {value!r}."
            )
        return Fill(np.zeros((), images.dtype), value)
    result = _numbers("fill", value)
    if np.shape(result) not in ((), images.shape[-1:]):
        raise ValueError(
            f"fill must be a number, or one for each of the {images.shape[-1]} channels, got "
            f"shape {np.shape(result)}."
        )
    if checks.is_traced(result):
        return Fill(result.astype(images.dtype))
    given = checks.on_host("fill", result)
    if not np.isfinite(given).all():
        raise ValueError(f"fill must be finite, got {checks.show(value)}.")
    with np.errstate(invalid="ignore"):
        held = given.astype(images.dtype)
    if not jnp.issubdtype(images.dtype, jnp.floating) and (held != given).any():
        raise ValueError(
            f"fill must be a whole number that {images.dtype} holds, got {checks.show(value)}. It "
            "is in the images' own units: mid-grey is 128 in uint8."
        )
    return Fill(held)
