"""Logits as the losses take them."""

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxreg._core import checks, dtypes


def check_logits(logits: ArrayLike, where: ArrayLike | None) -> tuple[Array, Array | None]:
    """The logits, and the class mask at their rank."""
    logits = checks.floats("logits", logits)
    if not logits.ndim or not logits.shape[-1]:
        raise ValueError(
            f"logits must be [..., classes], got shape {logits.shape}. Put the classes last."
        )
    if where is None:
        return logits, None
    return logits, checks.mask("where", where, logits.shape)[0]


def masked(where: Array | None, x: Array, fill: float) -> Array:
    """`x`, with `fill` at the classes that are masked out."""
    return x if where is None else jnp.where(where, x, fill)


def peak(logits: Array, where: Array | None) -> Array:
    """Each row's largest logit in at least float32, and 0 for a row with no possible class."""
    largest = masked(where, lax.stop_gradient(logits), -jnp.inf).max(-1, keepdims=True)
    return jnp.where(largest == -jnp.inf, 0, largest).astype(dtypes.wide(logits.dtype))
