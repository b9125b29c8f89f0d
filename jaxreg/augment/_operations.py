"""The operations of RandAugment and TrivialAugment, and how an image's few are drawn and run."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import ndtri

from jaxreg._core import cpu, dtypes
from jaxreg.augment import _batch, _color, _draws, _levels, _moves, _photos, _pixels, _warp
from jaxreg.augment._conventions import Convention
from jaxreg.augment._sample import Sample
from jaxreg.augment._sampling import Sampling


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
GEOMETRY = ("rotate", "shear_x", "shear_y", "translate_x", "translate_y")


class _Step(NamedTuple):
    """One operation on one image. All of the geometry shares a branch, told apart by `source`."""

    branch: Array
    amount: Array
    source: Array


def _branch_names(names: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(["identity", *("warp" if n in GEOMETRY else n for n in names)]))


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
        number = branches.index("warp" if name in GEOMETRY else name)
        branch = jnp.where(choice == index, np.int32(number), branch)

    # At most one of these is not zero, so their maps add. Shears are about the top left corner.
    degrees, shear_x, shear_y, x, y = (amounts.get(name, jnp.float32(0)) for name in GEOMETRY)
    (cos, sin, _), _ = _moves.rotation(-degrees)
    source = [
        [cos, sin + shear_x, shear_x * sides[0] / 2 - x],
        [shear_y - sin, cos, shear_y * sides[1] / 2 - y],
    ]
    return _Step(jnp.asarray(branch), jnp.asarray(sum(amounts.values())), jnp.asarray(source))


@_batch.batched("convention", "names", "num_ops", "ranged")
def run(
    batch: Sample,
    draws: _draws.Draws,
    knobs: tuple[Any, Any, Any],
    *,
    convention: Convention,
    names: tuple[str, ...],
    num_ops: int,
    sampling: Sampling,
    value_range: Any,
    ranged: bool,
) -> Sample:
    """Gives each example its own operations. If `ranged`, they depend on black and white."""
    sides = batch.images.shape[1:3]
    sampling = dataclasses.replace(sampling, fill=_photos.to_unit(sampling.fill, value_range))

    def draw(draws: _draws.Draws, knobs: Any) -> _Step:
        uniform = draws.uniform(4 * num_ops).reshape(num_ops, 4)
        return jax.vmap(lambda u: _draw_step(u, knobs, convention, names, sides))(uniform)

    def branch(name: str) -> Callable[[Sample, _Step], Sample]:
        if name == "warp":
            return lambda example, step: _moves.apply(_warp.reading(step.source), example, sampling)
        recolor, wide = _batch.on_images(_COLOR[name]), dtypes.wide(batch.images.dtype)
        return lambda example, step: recolor(example, step.amount.astype(wide))

    branches = [branch(name) for name in _branch_names(names)]

    def augment(pair: tuple[Sample, _Step], in_turn: Callable[..., Sample]) -> Sample:
        example, steps = pair

        def change(example: Sample) -> Sample:
            return in_turn(branches, example, steps.branch, steps)

        return _photos.within(value_range, change, example) if ranged else change(example)

    return cpu.one_by_one(augment, (batch, jax.vmap(draw, (_draws.EACH, 0))(draws, knobs)))
