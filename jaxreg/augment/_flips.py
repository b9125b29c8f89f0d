"""Mirror images."""

from typing import Literal, TypeAlias

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core import checks
from jaxreg._core.sharding import AxisName
from jaxreg.augment import _batch, _inputs
from jaxreg.augment._draws import Draws

Direction: TypeAlias = Literal["horizontal", "vertical"]

_AXES = {"horizontal": -2, "vertical": -3}


def flip(images: ArrayLike, direction: Direction = "horizontal") -> Array:
    """Swaps left and right, or top and bottom if `direction` is "vertical".

    >>> flip(jnp.uint8([[1, 2, 3]])[..., None])[..., 0].tolist()
    [[3, 2, 1]]
    """
    checks.choice("direction", direction, _AXES)
    return jnp.flip(_inputs.images(images), _AXES[direction])


@_batch.per_image("axis")
def _random_flip(image: Array, draws: Draws, probability: Array, *, axis: int) -> Array:
    return jnp.where(draws.uniform(1)[0] < probability, jnp.flip(image, axis), image)


def random_flip(
    key: Array,
    images: ArrayLike,
    probability: ArrayLike = 0.5,
    *,
    direction: Direction = "horizontal",
    axis_name: AxisName = None,
) -> Array:
    """Flips each image, independently, with the given probability. See `flip`.

    Args:
        axis_name: Under `shard_map`, the mesh axes that split the batch. With a replicated key,
            each image then gets the draws that it would on one device. Every random transform
            takes it.

    >>> import jax
    >>> random_flip(jax.random.key(0), jnp.uint8([[1, 2, 3]])[..., None], 1.0)[..., 0].tolist()
    [[3, 2, 1]]
    """
    key, images = checks.key(key), _inputs.images(images)
    checks.probability("probability", probability)
    checks.choice("direction", direction, _AXES)
    return _random_flip(images, key, probability, axis=_AXES[direction], axis_name=axis_name)
