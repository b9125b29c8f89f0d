"""Mirror images and quarter turns, which lose no pixel."""

from typing import Any, Literal, TypeAlias

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core import checks
from jaxreg._core.sharding import AxisName
from jaxreg.augment import _draws, _moves, _sample, _sampling, _warp
from jaxreg.augment._draws import Draws
from jaxreg.augment._sample import Images, Transformed

Direction: TypeAlias = Literal["horizontal", "vertical"]

_AXES = {"horizontal": 1, "vertical": 0}


def _mirror(flips: Any, axis: int) -> _moves.Move:
    sign = jnp.where(flips, -1.0, 1.0)
    forward = _moves.scaling(sign, 1) if axis else _moves.scaling(1, sign)
    return _moves.Move(forward, lambda image, _: jnp.where(flips, jnp.flip(image, axis), image))


@_moves.geometric("axis")
def _flip(sides: Any, *, axis: int) -> _moves.Move:
    return _mirror(True, axis)


def flip(images: Images, direction: Direction = "horizontal") -> Transformed:
    """Swaps left and right, or top and bottom.

    Args:
        images: [batch, height, width, channels], one image, a batch of clips, or a `Sample`.
        direction: "horizontal" or "vertical".

    Returns:
        The mirrored images or `Sample`, in which the `flip_pairs` of keypoints have swapped.

    >>> flip(jnp.uint8([[1, 2, 3]])[..., None])[..., 0].tolist()
    [[3, 2, 1]]
    """
    checks.choice("direction", direction, _AXES)
    return _flip(_sample.checked(images), axis=_AXES[direction])


@_moves.geometric("axis")
def _random_flip(sides: Any, draws: Draws, probability: Array, *, axis: int) -> _moves.Move:
    return _mirror(draws.uniform(1)[0] < probability, axis)


def random_flip(
    key: Array,
    images: Images,
    probability: ArrayLike = 0.5,
    *,
    direction: Direction = "horizontal",
    axis_name: AxisName = None,
) -> Transformed:
    """Flips each image or clip independently.

    Args:
        key: A PRNG key.
        images: [batch, height, width, channels], one image, a batch of clips, or a `Sample`.
        probability: The chance of a flip.
        direction: "horizontal" or "vertical".
        axis_name: Under `pmap` or `shard_map`, the axes that split the batch. With a replicated
            key, each image then gets the draws that it would on one device. `shard_map` needs it
            only with `check_vma=False`. Every random transform takes it.

    Returns:
        The images or `Sample`, with some examples mirrored.

    >>> import jax
    >>> random_flip(jax.random.key(0), jnp.uint8([[1, 2, 3]])[..., None], 1.0)[..., 0].tolist()
    [[3, 2, 1]]
    """
    key, sample = checks.key(key), _sample.checked(images)
    probability = checks.probability("probability", probability)
    checks.choice("direction", direction, _AXES)
    return _random_flip(sample, key, probability, axis=_AXES[direction], axis_name=axis_name)


@_moves.geometric("turns", "size")
def _rot90(sides: Any, *, turns: int, size: Any) -> _moves.Move:
    forward = _moves.rotation(jnp.float32(90 * turns))
    return _moves.Move(forward, lambda image, _: jnp.rot90(image, turns))


def rot90(images: Images, turns: int = 1) -> Transformed:
    """Turns by right angles, counter-clockwise.

    Args:
        images: [batch, height, width, channels], one image, a batch of clips, or a `Sample`.
        turns: The number of quarter turns. It cannot be traced.

    Returns:
        The turned images or `Sample`. An odd number of turns swaps the height and the width.

    >>> rot90(jnp.uint8([[1, 2, 3]])[..., None])[..., 0].tolist()
    [[3], [2], [1]]
    """
    sample, turns = _sample.checked(images), checks.integer("turns", turns, -4) % 4
    return _rot90(sample, turns=turns, size=sample.images.shape[-3:-1][:: -1 if turns % 2 else 1])


@_moves.geometric()
def _random_rot90(sides: Any, draws: Draws, probability: Array) -> _moves.Move:
    uniform = draws.uniform(2)
    turns = jnp.where(uniform[0] < probability, _draws.below(uniform[1], 4), 0)
    return _warp.moving(_moves.rotation(90 * turns))


def random_rot90(
    key: Array, images: Images, probability: ArrayLike = 1.0, *, axis_name: AxisName = None
) -> Transformed:
    """Turns each square image by 0, 90, 180 or 270 degrees, with equal chances.

    Followed by `random_flip`, it gives all eight symmetries of the square.

    Args:
        key: A PRNG key.
        images: As in `rot90`, but square, since a batch has one shape.
        probability: The chance that an angle is drawn at all.
        axis_name: As in `random_flip`.

    Returns:
        The turned images or `Sample`.

    >>> import jax
    >>> random_rot90(jax.random.key(0), jnp.arange(4).reshape(2, 2, 1)).sum().item()
    6
    """
    key, sample = checks.key(key), _sample.checked(images)
    if sample.images.shape[-3] != sample.images.shape[-2]:
        raise ValueError(
            f"images must be square, or turns would differ in shape, got {sample.images.shape}. "
            "Crop them first, or use random_flip in both directions."
        )
    probability = checks.probability("probability", probability)
    sampling = _sampling.checked(sample.images, "edge")
    return _random_rot90(sample, key, probability, sampling=sampling, axis_name=axis_name)
