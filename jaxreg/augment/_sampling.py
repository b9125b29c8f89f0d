"""How an image is read between its pixels and beyond its edges."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg._core import checks, dtypes
from jaxreg.augment import _inputs, _pixels

Interpolation: TypeAlias = Literal["nearest", "bilinear", "bicubic"]
Fill: TypeAlias = _inputs.Amount | str

BORDERS = ("edge", "symmetric", "reflect")


def _cubic(distance: Array) -> Array:
    """Keys's cubic with a = -0.5, with which Pillow resizes."""
    d = jnp.abs(distance)
    return jnp.where(d < 1, (1.5 * d - 2.5) * d * d + 1, ((-0.5 * d + 2.5) * d - 4) * d + 2)


# How many pixels each filter reaches either way, and its weight at a distance within that reach.
FILTERS: dict[str, tuple[int, Callable[[Array], Array]]] = {
    "bilinear": (1, lambda distance: 1 - jnp.abs(distance)),
    "bicubic": (2, _cubic),
}


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Sampling:
    """The `border` is a named rule, or "constant" for the `fill`, which is in the images' dtype.

    `valid` is None unless the fill could be checked only at run time.
    """

    fill: Any
    valid: Any = None
    border: str = dataclasses.field(default="constant", metadata={"static": True})
    interpolation: str = dataclasses.field(default="nearest", metadata={"static": True})


def _modulo(index: Array, period: Any) -> Array:
    """`index % period` without a division, which XLA would rather store than do twice."""
    laps = jnp.floor((index.astype(np.float32) + 0.5) * (1 / jnp.asarray(period, np.float32)))
    return index - period * _pixels.whole(laps)


def fold(index: Array, length: Any, border: str) -> Array:
    """The pixel that stands at an index, which may lie outside, as in `numpy.pad`."""
    if border == "wrap":
        index = _modulo(index, length)
    elif border in ("reflect", "symmetric"):
        repeats = int(border == "symmetric")
        period = 2 * (length - 1 + repeats)
        index = _modulo(index, jnp.maximum(period, 1))
        index = jnp.minimum(index, period - repeats - index)
    return jnp.clip(index, 0, length - 1)


@jax.jit
def _are_fractions(images: Array) -> Array:
    """For each image, whether it lies from 0 to 1 and is not a mask of whole numbers."""
    values, axes = dtypes.widen(images), (-3, -2, -1)
    return ~_pixels.is_off_scale(values).any(axes) & (values % 1 > 0).any(axes)


def checked(
    images: Array, fill: Fill, interpolation: str = "nearest", borders: Sequence[str] = BORDERS
) -> Sampling:
    """An interpolation that suits the dtype, and a fill in the images' units or a named border."""
    checks.choice("interpolation", interpolation, ("nearest", *FILTERS))
    if interpolation != "nearest" and not _pixels.has_levels(images):
        raise TypeError(
            f"images of dtype {images.dtype} look like labels, which must not be blended. Pass "
            "them as a Sample's masks, or convert a picture to uint8 or float32."
        )
    if isinstance(fill, str):
        if fill not in borders:
            options = "".join(f", or {border!r}" for border in borders)
            raise ValueError(
                f"fill must be a number, or one for each channel{options}, got {fill!r}."
            )
        return Sampling(np.zeros((), images.dtype), None, fill, interpolation)
    given = _inputs.per_channel("fill", fill, images)
    with np.errstate(invalid="ignore", over="ignore"):
        held = given.astype(images.dtype)
    if not jnp.issubdtype(images.dtype, jnp.floating):
        valid = (held.astype(given.dtype) == given).all()
        expected = f"a whole number that {images.dtype} holds"
    else:
        # No image from 0 to 1, normalized or not, is filled with more than 4.
        valid, expected = (given <= 4).all(), "from 0 to 1 if the images are"
        if checks.is_traced(valid) or not valid:
            valid = (valid | ~_are_fractions(images)) & (given == given).all()
    if checks.is_traced(valid):
        return Sampling(held, valid, "constant", interpolation)
    message = (
        f"fill must be {expected}, got {checks.show(fill)}. It is in the images' own units: "
        "mid-grey is 128 in uint8, and 0.5 in floats."
    )
    return Sampling(_inputs.require(held, valid, message), None, "constant", interpolation)
