"""Checks and optimizer steps that the learned augmentations share."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core import checks


def batch(name: str, value: ArrayLike) -> Array:
    """Floats with the examples along the first axis."""
    result = checks.floats(name, value)
    if not result.ndim:
        raise ValueError(f"{name} must have a first axis of examples, got {checks.show(value)}.")
    return result


def length(name: str, batch: Array) -> int:
    """The number of examples to take a step on. With none, the mean loss would be NaN."""
    if not len(batch):
        raise ValueError(f"{name} must hold at least one example, got shape {batch.shape}.")
    return len(batch)


def labels(value: ArrayLike, count: int, name: str = "labels") -> Array:
    """Labels of any kind, one for each of `count` examples."""
    result = checks.array(name, value)
    if result.shape[:1] != (count,):
        raise ValueError(
            f"{name} must have an entry for each of {count} examples, got shape {result.shape}."
        )
    return result


def optimizer(name: str, value: Any) -> None:
    """Checks an optax optimizer."""
    if not (hasattr(value, "init") and hasattr(value, "update")):
        raise TypeError(
            f"{name} must be an optax optimizer, such as optax.adam(1e-3), got "
            f"{checks.show(value)}."
        )


def like(source: str, made: ArrayLike, images: Array) -> Array:
    """What a network made, in the dtype of the real images, whose shape it must have."""
    if jnp.shape(made) != images.shape:
        raise ValueError(
            f"{source} must return the shape of the real images, {images.shape}, got "
            f"{jnp.shape(made)}."
        )
    return jnp.asarray(made).astype(images.dtype)


def weighted(weight: ArrayLike, x: Array) -> Array:
    """`weight * x` in the dtype of `x`, however the weight is held."""
    return jnp.asarray(weight).astype(x.dtype) * x


def own(params: Any) -> Any:
    """A copy for a state, so that donating the state deletes nothing else."""
    return jax.tree.map(jnp.array, params)


def descend(
    optimizer: optax.GradientTransformation, gradient: Any, state: Any, params: Any
) -> tuple[Any, Any]:
    """The parameters and the optimizer's state after one step."""
    updates, state = optimizer.update(gradient, state, params)
    return optax.apply_updates(params, updates), state
