"""What every colour operation needs to know: which values are black and white."""

from collections.abc import Callable
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxreg._core import checks, dtypes
from jaxreg.augment import _batch, _inputs, _pixels, _sample
from jaxreg.augment._inputs import Amount
from jaxreg.augment._sample import Sample, Transformed

ValueRange: TypeAlias = tuple[Amount, Amount] | None
"""The values of black and of white, each a number or one for each channel."""


def _ends(value_range: Any, dtype: Any) -> list[Array]:
    return [jnp.reshape(end, (1, 1, -1)).astype(dtype) for end in value_range]


def to_unit(values: Array, value_range: Any) -> Array:
    """An image, or a value in its units, as floats from 0 to 1 if it has a `value_range`."""
    if value_range is None:
        return values
    values = dtypes.widen(values if values.ndim > 1 else values.reshape(1, 1, -1))
    black, white = _ends(value_range, values.dtype)
    return (values - black) / (white - black)


def _is_off_scale(image: Array) -> Array:
    """One row stands for the image, and a stray value for itself, which spares a second pass."""
    middle = lax.dynamic_index_in_dim(image, image.shape[0] // 2)
    return _pixels.is_off_scale(middle).any() | _pixels.is_off_scale(image)


def within(value_range: Any, change: Callable[[Sample], Sample], example: Sample) -> Sample:
    """Applies a `change` that is written for an integer dtype's whole range, or for 0 to 1."""
    image = to_unit(example.images, value_range)
    changed = change(example.replace(images=image))
    if not jnp.issubdtype(image.dtype, jnp.floating):
        return changed
    result = changed.images
    if value_range is not None:
        black, white = _ends(value_range, image.dtype)
        result = _pixels.narrow(black + result * (white - black), example.images.dtype, True)
    valid = ~_is_off_scale(lax.stop_gradient(image))
    return changed.replace(images=_sample.poison(result, valid))


@jax.jit
def _extremes(images: Array, value_range: Any) -> Array:
    axes = tuple(range(images.ndim - 1))
    ends = jnp.stack([jnp.nanmin(images, axes), jnp.nanmax(images, axes)])
    unit = dtypes.widen(to_unit(ends[None], value_range))
    return jnp.stack([unit.min(), unit.max()])


def checked(images: Array, value_range: ValueRange, rgb: str = "") -> Any:
    """The `value_range` to compute with. `rgb` names an operation that needs grey or RGB."""
    if not _pixels.has_levels(images):
        raise TypeError(
            f"images must be uint8, uint16 or floats, got {checks.show(images)}. Convert them "
            "with images.astype(jnp.uint8), and pass labels as a Sample's masks."
        )
    if rgb and images.shape[-1] not in (1, 3):
        raise ValueError(
            f"images must have 1 or 3 channels for {rgb}, on the last axis, got shape "
            f"{images.shape}. Drop an alpha channel with images[..., :3], or add a missing axis "
            "with images[..., None]."
        )
    ends = None
    if value_range is not None:
        pair = _inputs.two("value_range", value_range, "a pair (black, white)")
        black, white = (_inputs.per_channel("value_range", end, images) for end in pair)
        message = f"value_range must be (black, white), with black lower, got {checks.show(pair)}."
        ends = _inputs.require(black, black < white, message), white
    bounded = ends is None and not jnp.issubdtype(images.dtype, jnp.floating)
    if bounded or checks.is_traced(images) or not images.size:
        return ends
    if not checks.is_traced(extremes := _extremes(images, ends)):
        low, high = np.asarray(extremes)
        if low < -0.5 or high > 1.5:
            raise ValueError(
                "images must be from 0 to 1 if they are floats, or else within value_range, got "
                f"values from {low:.3g} to {high:.3g} on that scale. Divide by 255, and normalize "
                "only after colour operations. Or say what they hold, as in value_range=(0, 255)."
            )
    return ends


@_batch.per_example("formula")
def _recolor(example: Sample, *amounts: Any, formula: Any, value_range: Any) -> Sample:
    return within(value_range, lambda unit: _batch.on_images(formula)(unit, *amounts), example)


def recolor(
    formula: Callable[..., Array],
    sample: Sample,
    value_range: ValueRange,
    *amounts: Any,
    rgb: str = "",
    **options: Any,
) -> Transformed:
    """Checks the images, and applies `formula(image, *amounts)` to each."""
    ends = checked(sample.images, value_range, rgb)
    return _recolor(sample, *amounts, formula=formula, value_range=ends, **options)
