"""Checks on images and on the arguments that several transforms share."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core import checks

Size: TypeAlias = int | Sequence[int]
Amount: TypeAlias = ArrayLike | Sequence[ArrayLike]
Interval: TypeAlias = Sequence[ArrayLike]


def require(value: Any, holds: Any, message: str) -> Any:
    """`value`, if the condition holds throughout. If that is traced, NaN where it does not."""
    if checks.is_traced(holds):
        return checks.poison(value, holds)
    if not (holds.all() if isinstance(holds, Array) else np.all(holds)):
        raise ValueError(message)
    return value


def within_limits(name: str, height: int, width: int, channels: int) -> None:
    """Coordinates are float32, and an index into an image is int32."""
    if max(height, width) > 2**21 or height * width * channels > 2**30:
        raise ValueError(
            f"{name} must give images with sides of at most 2**21 and at most 2**30 values each, "
            f"got {(height, width, channels)}. Cut them into tiles."
        )


def array(value: Any) -> Array:
    """The images in any shape. A tuple or dictionary of fields is another library's `Sample`."""
    if isinstance(value, dict) or (isinstance(value, tuple) and len({*map(np.shape, value)}) > 1):
        raise TypeError(
            f"images must be an array or a Sample, got a {type(value).__name__}. To move masks, "
            "boxes or keypoints too, pass augment.Sample(images, masks=...)."
        )
    return checks.array("images", value)


def labels(value: ArrayLike, count: int, name: str = "labels") -> Array:
    """Labels of any kind, one for each of `count` examples."""
    result = checks.array(name, value)
    rule = f"{name} must have an entry for each of {count} examples"
    checks.require_shape(result.shape[:1] == (count,), rule, result)
    return result


def images(value: ArrayLike) -> Array:
    """One image, a batch or a batch of clips, channels last, of any real dtype."""
    result = array(value)
    shape = result.shape
    checks.require_type(not jnp.iscomplexobj(result), "images must be real", result)
    layout = (
        "images must be [batch, height, width, channels], one image, or clips of [batch, time, "
        f"height, width, channels], got shape {shape}."
    )
    if result.ndim < 3:
        raise ValueError(f"{layout} Give a grey image a channel axis with images[..., None].")
    if result.ndim > 5:
        raise ValueError(f"{layout} Merge the axes that share their draws into that of time.")
    # A symbolic side, under jax.export, is taken to be an ordinary one.
    height, width, channels = (2 if jax.export.is_symbolic_dim(n) else n for n in shape[-3:])
    if 0 in (height, width, channels):
        raise ValueError(f"{layout} An image needs at least one pixel and one channel.")
    within_limits("images", height, width, channels)
    if channels > 4 and height in (1, 3) and height != width:
        raise ValueError(
            f"{layout} That looks channels-first: convert it with jnp.moveaxis(images, -3, -1)."
        )
    if result.ndim == 5 and shape[1] == 3 and channels > 16 and height != width:
        raise ValueError(
            f"{layout} That looks channels-first: convert it with jnp.moveaxis(images, 1, -1)."
        )
    if result.ndim == 3 and channels > 4 and (channels == width or channels > 16):
        raise ValueError(
            f"{layout} That looks like a batch with no channel axis: pass images[..., None]. If "
            f"it is one image with {channels} channels, pass images[None]."
        )
    return result


def numbers(name: str, value: Any, *bounds: float, above: bool = False) -> Any:
    """Wide floats within the bounds. They stay in NumPy if known, so that checks can read them."""
    if isinstance(value, list | tuple):
        traced = any(map(checks.is_traced, jax.tree.leaves(value)))
        value = checks.array(name, value) if traced else checks.on_host(name, value)
    value = checks.number(name, value, *bounds, above=above, scalar=False)
    on_host = not checks.is_traced(value) and getattr(value, "is_fully_addressable", True)
    return np.asarray(value).astype(np.float64) if on_host else jnp.asarray(value, float)


def amount(
    name: str,
    value: Amount,
    images: Array,
    *bounds: float,
    above: bool = False,
    shape: tuple[int, ...] = (),
) -> Any:
    """A magnitude of the given shape, shared by the batch, or one for each image or clip."""
    result = numbers(name, value, *bounds, above=above)
    if result.shape not in (shape, images.shape[:-3][:1] + shape):
        one = f"an array of shape {shape}" if shape else "a number"
        raise ValueError(
            f"{name} must be {one}, or one for each image, got shape {result.shape} for images "
            f"of shape {images.shape}."
        )
    return result


def whole(name: str, value: Any) -> Any:
    """A count that may be traced, and so may be held as a float."""
    return require(
        value, value % 1 == 0, f"{name} must be a whole number, got {checks.show(value)}."
    )


def per_channel(name: str, value: Amount, images: Array) -> Any:
    """One number, or one for each channel."""
    result = numbers(name, value)
    rule = f"{name} must be a number, or one for each of the {images.shape[-1]} channels"
    checks.require_shape(result.shape in ((), images.shape[-1:]), rule, result)
    return result


def is_sequence(value: Any) -> bool:
    """Whether several values are given where one would do."""
    return isinstance(value, list | tuple) or np.ndim(value) > 0


def two(name: str, value: Any, expected: str) -> tuple[Any, Any]:
    """Exactly two values."""
    checks.require(is_sequence(value) and len(value) == 2, f"{name} must be {expected}", value)
    return value[0], value[1]


def pair(name: str, value: Any, expected: str) -> tuple[Any, Any]:
    """Two values, from two or from one that stands for both."""
    return two(name, value, f"one number or {expected}") if is_sequence(value) else (value, value)


def sides(name: str, value: Size, low: int = 1) -> tuple[int, int]:
    """A height and a width that shape the program."""
    height, width = pair(name, value, "(height, width)")
    return checks.integer(name, height, low), checks.integer(name, width, low)


def size(value: Size | None, images: Array) -> tuple[int, int]:
    """The output's height and width, which by default are the input's."""
    if value is None:
        return images.shape[-3], images.shape[-2]
    result = sides("size", value)
    within_limits("size", *result, images.shape[-1])
    return result


def interval(
    name: str, value: Interval, low: float = 0, high: float = math.inf, *, above: bool = True
) -> tuple[Any, Any]:
    """The ends of a range to draw from, which by default are positive."""
    ends = [
        numbers(name, checks.number(name, end, low, high, above=above))
        for end in two(name, value, "a pair (low, high)")
    ]
    message = f"{name} must be (low, high), in that order, got {checks.show(value)}."
    return require(ends[0], ends[0] <= ends[1], message), ends[1]


def either_way(name: str, value: Amount, limit: float = math.inf) -> tuple[Any, Any]:
    """A range within `±limit`, from (low, high) or from one number that stands for `±value`."""
    if is_sequence(value):
        return interval(name, value, -limit, limit, above=False)  # pyright: ignore
    reach = numbers(name, checks.number(name, value, 0, limit))
    return -reach, reach
