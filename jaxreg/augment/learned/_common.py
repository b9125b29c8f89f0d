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
    checks.require(result.ndim, f"{name} must have a first axis of examples", value)
    return result


def length(name: str, batch: Array) -> int:
    """The number of examples to take a step on. With none, the mean loss would be NaN."""
    checks.require_shape(len(batch), f"{name} must hold at least one example", batch)
    return len(batch)


def optimizer(name: str, value: Any) -> None:
    """Checks an optax optimizer."""
    rule = f"{name} must be an optax optimizer, such as optax.adam(1e-3)"
    checks.require_type(hasattr(value, "init") and hasattr(value, "update"), rule, value)


def like(source: str, made: ArrayLike, images: Array) -> Array:
    """What a network made, in the dtype of the real images, whose shape it must have."""
    rule = f"{source} must return the shape of the real images, {images.shape}"
    checks.require(jnp.shape(made) == images.shape, rule, jnp.shape(made))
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
