"""Keeps XLA's CPU backend from fusing steps that are much faster one after the other.

It fuses a chain of gathers and selects into one scalar loop, and recomputes an image's random
draws at every pixel: a crop, a flip and a cutout take ten times as long together as apart. It
drops `optimization_barrier` before it fuses, but it never fuses into or out of a conditional.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import lax

T = TypeVar("T")


def apart(function: Callable[..., T], *arguments: Any) -> T:
    """`function(*arguments)`. On CPU, its inputs and its outputs are written to memory."""
    # Elsewhere the condition is a plain constant, which the compiler folds away.
    always = lax.platform_dependent(
        cpu=lambda: lax.optimization_barrier(jnp.asarray(True)), default=lambda: jnp.asarray(True)
    )
    # Without the checkpoint, a gradient would pass every intermediate out of the conditional.
    traced_once = jax.checkpoint(lambda: function(*arguments), prevent_cse=False)
    return lax.cond(always, traced_once, lambda: jax.tree.map(jnp.zeros_like, traced_once()))


def stored(values: T) -> T:
    """Small values that are computed once, and then only read."""
    return apart(lambda: values)
