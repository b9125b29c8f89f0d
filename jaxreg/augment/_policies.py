"""RandAugment and TrivialAugment: each image gets its own few operations from a list."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core import checks
from jaxreg._core.sharding import AxisName
from jaxreg.augment import _inputs, _operations, _photos, _pixels, _sample, _sampling
from jaxreg.augment._conventions import RAND_AUGMENT, TRIVIAL_AUGMENT, Convention
from jaxreg.augment._photos import ValueRange
from jaxreg.augment._sample import Images, Transformed
from jaxreg.augment._sampling import Fill, Interpolation


def _fill(fill: Fill | None, level: int, images: Array, ends: Any, ranged: bool) -> Any:
    """A fill that is given, held against black and white if they are known, or else the `level`."""
    black, white = (0, _pixels.white(images)) if ends is None else ends
    if fill is None:
        grey = black + (white - black) * level / 255
        return grey if jnp.issubdtype(images.dtype, jnp.floating) else (grey + 0.5) // 1
    if isinstance(fill, str) or not ranged:
        return fill
    given = _inputs.per_channel("fill", fill, images)
    return _inputs.require(
        given,
        abs((given - black) / (white - black) - 0.5) <= 1,
        f"fill must be between the images' black and white, got {checks.show(fill)}. It is in "
        "their own units: mid-grey is 128 in uint8, and 0.5 in floats.",
    )


def _policy(
    key: Array,
    images: Images,
    knobs: tuple[Any, Any, Any],
    convention: Convention,
    num_ops: int,
    operations: Sequence[str] | None,
    interpolation: str | None,
    fill: Fill | None,
    value_range: ValueRange,
    axis_name: AxisName,
) -> Transformed:
    key, sample = checks.key(key), _sample.checked(images)
    listed = convention.amounts if operations is None else operations
    if isinstance(listed, str) or not isinstance(listed, Iterable) or not (names := tuple(listed)):
        raise ValueError(
            f"operations must be a list of one or more names, got {checks.show(operations)}."
        )
    for name in names:
        checks.choice("each of operations", name, convention.amounts)
    # Geometry alone suits values on any scale.
    ranged = value_range is not None or not set(names) <= {"identity", *_operations.GEOMETRY}
    rgb = "saturation" if "saturation" in names else ""
    ends = _photos.checked(sample.images, value_range, rgb) if ranged else None
    filled = _fill(fill, convention.fill_level, sample.images, ends, ranged)
    interpolation = convention.interpolation if interpolation is None else interpolation
    return _operations.run(
        sample,
        key,
        knobs,
        convention=convention,
        names=names,
        num_ops=checks.integer("num_ops", num_ops, 0),
        sampling=_sampling.checked(sample.images, filled, interpolation),
        value_range=ends,
        ranged=ranged,
        axis_name=axis_name,
    )


def rand_augment(
    key: Array,
    images: Images,
    num_ops: int = 2,
    magnitude: ArrayLike = 9,
    *,
    convention: Literal["torchvision", "timm"] = "torchvision",
    magnitude_std: ArrayLike = 0.0,
    probability: ArrayLike | None = None,
    operations: Sequence[str] | None = None,
    interpolation: Interpolation | None = None,
    fill: Fill | None = None,
    value_range: ValueRange = None,
    axis_name: AxisName = None,
) -> Transformed:
    """Applies `num_ops` operations to each image, drawn with replacement, at one magnitude.

    From Cubuk et al., [RandAugment](https://arxiv.org/abs/1909.13719) (2020). timm's
    `rand-m9-mstd0.5-inc1` is `magnitude=9, magnitude_std=0.5, convention="timm"`.
    docs/porting-deit.md has the amounts of each convention.

    Args:
        key: A PRNG key.
        images: As in `adjust_saturation`. The geometric operations move all fields of a `Sample`.
        num_ops: The number of operations. It cannot be traced.
        magnitude: From 0 to 30 in torchvision's convention, and from 0 to 10 in timm's.
        convention: Whose operations, magnitudes and defaults to use. timm's are its `inc1` set.
        magnitude_std: The deviation of normal noise on each operation's magnitude.
        probability: The chance that a drawn operation is applied: by default 1, or timm's 0.5.
        operations: Names to draw from, in place of all. Both conventions have "rotate", "shear_x",
            "shear_y", "translate_x", "translate_y", "brightness", "contrast", "saturation",
            "sharpness", "autocontrast", "equalize", "posterize" and "solarize". torchvision's adds
            "identity", and timm's "solarize_add" and "invert".
        interpolation: As in `rotate`: by default "nearest", or "bilinear" for timm.
        fill: As in `rotate`: by default black, or mid-grey for timm.
        value_range: As in `adjust_brightness`.
        axis_name: As in `random_flip`.

    Returns:
        The images or `Sample`, in the same dtype and on the same scale.

    >>> import jax
    >>> images = jnp.full((4, 8, 8, 3), 255, jnp.uint8)
    >>> rand_augment(jax.random.key(0), images, 1, 30, operations=["posterize"]).max().item()
    240
    """
    checks.choice("convention", convention, RAND_AUGMENT)
    rules = RAND_AUGMENT[convention]
    probability = rules.probability if probability is None else probability
    knobs = (
        checks.number("magnitude", magnitude, 0, rules.max_magnitude),
        checks.number("magnitude_std", magnitude_std, 0),
        checks.probability("probability", probability),
    )
    options = operations, interpolation, fill, value_range, axis_name
    return _policy(key, images, knobs, rules, num_ops, *options)


def trivial_augment(
    key: Array,
    images: Images,
    *,
    operations: Sequence[str] | None = None,
    interpolation: Interpolation = "nearest",
    fill: Fill | None = None,
    value_range: ValueRange = None,
    axis_name: AxisName = None,
) -> Transformed:
    """Applies one operation to each image, at one of 31 strengths. Both are uniform.

    The ranges are the wide ones of Müller and Hutter,
    [TrivialAugment](https://arxiv.org/abs/2103.10158) (2021), as in torchvision's
    `TrivialAugmentWide`.

    Args:
        key: A PRNG key.
        images: [batch, height, width, channels], one image, clips, or a `Sample`. They are uint8,
            uint16, or floats from 0 to 1.
        operations: Names to draw from, in place of all. `rand_augment` lists them, as
            torchvision's.
        interpolation: "nearest", "bilinear" or "bicubic".
        fill: What lies beyond the edges, as in `rotate`. By default it is black.
        value_range: (black, white), for images on another scale, as in `adjust_brightness`.
        axis_name: The mesh axes that split the batch, as in `random_flip`.

    Returns:
        The images or `Sample`, in the same dtype and on the same scale.

    >>> import jax
    >>> images = jnp.zeros((4, 8, 8, 3), jnp.uint8)
    >>> trivial_augment(jax.random.key(0), images, operations=["rotate", "contrast"]).max().item()
    0
    """
    options = operations, interpolation, fill, value_range, axis_name
    return _policy(key, images, (None, None, 1.0), TRIVIAL_AUGMENT, 1, *options)
