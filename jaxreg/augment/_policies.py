"""RandAugment and TrivialAugment: each image gets its own few operations from a list."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import ndtri
from jax.typing import ArrayLike

from jaxreg._core import checks, dtypes
from jaxreg._core.sharding import AxisName
from jaxreg.augment import _batch, _color, _draws, _inputs, _levels, _pixels, _warp
from jaxreg.augment._conventions import RAND_AUGMENT, TRIVIAL_AUGMENT, Convention
from jaxreg.augment._inputs import Fill, FillLike, Interpolation


def _solarize(image: Array, level: Array) -> Array:
    # Half a level down, so that floats fall on the same side as the bytes they came from.
    return _levels.solarize_one(image, (level - 0.5) * (_pixels.white(image) / 255))


def _solarize_add(image: Array, levels: Array) -> Array:
    values, white = dtypes.widen(image), _pixels.white(image)
    raised = _pixels.saturate(values + levels * (white / 255), image)
    return jnp.where(values < white / 2, raised, image)


_COLOR: dict[str, Callable[[Array, Array], Array]] = {
    "identity": lambda image, _: image,
    "brightness": _color.brightness_one,
    "contrast": _color.contrast_one,
    "saturation": _color.saturation_one,
    "sharpness": _color.sharpness_one,
    "posterize": _levels.posterize_one,
    "solarize": _solarize,
    "solarize_add": _solarize_add,
    "invert": lambda image, _: _levels.invert_one(image),
    "autocontrast": lambda image, _: _levels.autocontrast_one(image),
    "equalize": lambda image, _: _levels.equalize_one(image),
}
_GEOMETRY = ("rotate", "shear_x", "shear_y", "translate_x", "translate_y")


class _Step(NamedTuple):
    """One operation on one image. All of the geometry shares a branch, told apart by `source`."""

    branch: Array
    amount: Array
    source: Array


def _branch_names(names: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(["identity", *("warp" if n in _GEOMETRY else n for n in names)]))


def _draw_step(
    uniform: Array,
    knobs: tuple[Any, Any, Any],
    convention: Convention,
    names: tuple[str, ...],
    sides: tuple[int, ...],
) -> _Step:
    magnitude, deviation, probability = knobs
    if magnitude is None:
        magnitude = _draws.below(uniform[0], convention.max_magnitude + 1)
    else:
        magnitude += deviation * ndtri(uniform[0])
    t = _pixels.clip(magnitude / convention.max_magnitude, 0.0, 1.0)
    sign = jnp.sign(uniform[1] - 0.5)
    choice = jnp.where(uniform[2] < probability, _draws.below(uniform[3], len(names)), -1)

    branches, branch, amounts = _branch_names(names), np.int32(0), {}
    for index, name in enumerate(names):
        amount = convention.amounts[name](t, sign, sides[name.endswith("_x")])
        amounts[name] = jnp.where(choice == index, amount, np.float32(0))
        number = branches.index("warp" if name in _GEOMETRY else name)
        branch = jnp.where(choice == index, np.int32(number), branch)

    # At most one of these is not zero, so their maps add. Shears are about the top left corner.
    degrees, shear_x, shear_y, x, y = (amounts.get(name, jnp.float32(0)) for name in _GEOMETRY)
    (cos, sin, _), _ = _warp.rotation(-degrees)
    source = [
        [cos, sin + shear_x, shear_x * sides[0] / 2 - x],
        [shear_y - sin, cos, shear_y * sides[1] / 2 - y],
    ]
    return _Step(jnp.asarray(branch), jnp.asarray(sum(amounts.values())), jnp.asarray(source))


@_batch.batched("convention", "names", "num_ops", "interpolation", "axis_name")
def _policy(
    images: Array,
    key: Array,
    knobs: tuple[Any, Any, Any],
    *,
    convention: Convention,
    names: tuple[str, ...],
    num_ops: int,
    interpolation: str,
    fill: Fill,
    axis_name: AxisName,
) -> Array:
    knobs = jax.tree.map(lambda knob: jnp.asarray(knob).astype(np.float32), knobs)

    def draw(position: Array) -> _Step:
        uniform = _draws.Draws(key, position).uniform(4 * num_ops).reshape(num_ops, 4)
        return jax.vmap(lambda u: _draw_step(u, knobs, convention, names, images.shape[1:3]))(
            uniform
        )

    def branch(name: str) -> Callable[[Array, _Step], Array]:
        if name == "warp":
            return lambda image, step: _warp.warp(image, step.source, fill, interpolation)
        wide = dtypes.wide(images.dtype)
        return lambda image, step: _COLOR[name](image, step.amount.astype(wide))

    branches = [branch(name) for name in _branch_names(names)]

    def augment(pair: tuple[Array, _Step], switch: Callable[..., Array]) -> Array:
        # Without the checkpoint, a gradient would store the intermediates of every branch.
        apply = jax.checkpoint(
            lambda image, step: (switch(step.branch, branches, image, step), None)
        )
        return lax.scan(apply, *pair)[0]

    steps = jax.vmap(draw)(_batch.positions(images, axis_name))
    return _batch.one_by_one(augment, (images, steps))


def _checked_policy(
    key: Array,
    images: ArrayLike,
    knobs: tuple[Any, Any, Any],
    convention: Convention,
    num_ops: int,
    operations: Sequence[str] | None,
    interpolation: str | None,
    fill: FillLike | None,
    axis_name: AxisName,
) -> Array:
    key = checks.key(key)
    listed = convention.amounts if operations is None else operations
    if isinstance(listed, str) or not isinstance(listed, Iterable) or not (names := tuple(listed)):
        raise ValueError(
            f"operations must be a list of one or more names, got {checks.show(operations)}."
        )
    for name in names:
        checks.choice("each of operations", name, convention.amounts)
    only_moves = set(names) <= {"identity", *_GEOMETRY}
    images = _inputs.images(images) if only_moves else _inputs.photos(images)
    if fill is None:
        is_float = jnp.issubdtype(images.dtype, jnp.floating)
        fill = convention.fill_level / 255 if is_float else convention.fill_level
    if interpolation is None:
        interpolation = convention.interpolation
    return _policy(
        images,
        key,
        knobs,
        convention=convention,
        names=names,
        num_ops=checks.integer("num_ops", num_ops, 0),
        interpolation=_inputs.interpolation(interpolation, images),
        fill=_inputs.fill(fill, images),
        axis_name=axis_name,
    )


def rand_augment(
    key: Array,
    images: ArrayLike,
    num_ops: int = 2,
    magnitude: ArrayLike = 9,
    *,
    convention: Literal["torchvision", "timm"] = "torchvision",
    magnitude_std: ArrayLike = 0.0,
    probability: ArrayLike | None = None,
    operations: Sequence[str] | None = None,
    interpolation: Interpolation | None = None,
    fill: FillLike | None = None,
    axis_name: AxisName = None,
) -> Array:
    """Applies `num_ops` operations to each image, drawn with replacement, at one magnitude.

    From Cubuk et al., "RandAugment: Practical Automated Data Augmentation with a Reduced Search
    Space" (2020). timm's `rand-m9-mstd0.5-inc1` is `magnitude=9, magnitude_std=0.5,
    convention="timm"`. docs/porting-deit.md has the amounts of each convention.

    Args:
        images: [batch, height, width, 1 or 3], or one image, in uint8 or in floats from 0 to 1.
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

    >>> images = np.full((4, 8, 8, 3), 255, np.uint8)
    >>> rand_augment(jax.random.key(0), images, 1, 30, operations=["posterize"]).max().item()
    240
    """
    checks.choice("convention", convention, RAND_AUGMENT)
    rules = RAND_AUGMENT[convention]
    probability = rules.probability if probability is None else probability
    checks.number("magnitude", magnitude, 0, rules.max_magnitude)
    checks.number("magnitude_std", magnitude_std, 0)
    checks.probability("probability", probability)
    knobs = magnitude, magnitude_std, probability
    return _checked_policy(
        key, images, knobs, rules, num_ops, operations, interpolation, fill, axis_name
    )


def trivial_augment(
    key: Array,
    images: ArrayLike,
    *,
    operations: Sequence[str] | None = None,
    interpolation: Interpolation = "nearest",
    fill: FillLike = 0,
    axis_name: AxisName = None,
) -> Array:
    """Applies one operation to each image, at one of 31 strengths. Both are uniform.

    The ranges are the wide ones of Müller and Hutter, "TrivialAugment: Tuning-free Yet
    State-of-the-Art Data Augmentation" (2021), as in torchvision's `TrivialAugmentWide`. The
    options are those of `rand_augment` in torchvision's convention.

    >>> images = np.zeros((4, 8, 8, 3), np.uint8)
    >>> trivial_augment(jax.random.key(0), images, operations=["rotate", "contrast"]).max().item()
    0
    """
    knobs = None, None, 1.0
    return _checked_policy(
        key, images, knobs, TRIVIAL_AUGMENT, 1, operations, interpolation, fill, axis_name
    )
