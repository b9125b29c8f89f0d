"""Steers what XLA's CPU backend stores and what it recomputes. No value changes."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

T = TypeVar("T")


def alias(x: Array, copy: int) -> Array:
    """`x` itself, but opaque on CPU, and distinct from the aliases with other `copy` numbers.

    There a reduction fuses only with operations that nothing else uses. If two passes share
    `x - mean`, or `x` widened to float32, it is written to memory in full. So each pass reads
    its own alias. Accelerators fuse such passes together, which a barrier would prevent.
    """

    def hide(x: Array) -> Array:
        for _ in range(copy):
            x = lax.optimization_barrier(x)
        return x

    return lax.platform_dependent(x, cpu=hide, default=lambda x: x)


def centered(x: Array, center: Array, copy: int) -> Array:
    """`x - center` in the dtype of `center`, shared with no other pass."""
    if x.dtype != center.dtype:
        x = alias(x, copy).astype(center.dtype)
    return x - alias(center, copy)


def apart(function: Callable[..., T], *arguments: Any) -> T:
    """`function(*arguments)`. On CPU, its inputs and its outputs are written to memory.

    That backend fuses a chain of gathers and selects into one scalar loop: a crop, a flip and a
    cutout take ten times as long together as apart. It drops barriers before it fuses, but it never
    fuses into or out of a conditional.
    """
    # Elsewhere the condition is a plain constant, which the compiler folds away.
    always = lax.platform_dependent(
        cpu=lambda: lax.optimization_barrier(jnp.asarray(True)), default=lambda: jnp.asarray(True)
    )
    # Without the checkpoint, a gradient would pass every intermediate out of the conditional.
    traced_once = jax.checkpoint(lambda: function(*arguments), prevent_cse=False)
    return lax.cond(always, traced_once, lambda: jax.tree.map(jnp.zeros_like, traced_once()))


def stored(values: T) -> T:
    """Small values, computed once and not again for each element that they are broadcast to."""
    return apart(lambda: values)


def axis_by_axis(pool: Callable[[Array, Sequence[int]], Array]) -> Callable[..., Array]:
    """On CPU, pools over a window one axis at a time. An accelerator fuses the whole window."""

    def pooled(x: Array, window: Sequence[int]) -> Array:
        def in_turn(x: Array) -> Array:
            for axis, side in enumerate(window):
                x = pool(x, [side if i == axis else 1 for i in range(x.ndim)]) if side > 1 else x
            return x

        return lax.platform_dependent(x, cpu=in_turn, default=lambda x: pool(x, window))

    return pooled


def row_sums(f: Callable[[Array, Array], Array], x: Array, per_row: Array) -> Array:
    """`f(x, per_row).sum(-1, keepdims=True)`, for an elementwise `f`.

    On CPU, a fused sum along more than 32,768 elements takes over twice as long for each. So a
    longer row is summed in equal parts, if it has a small enough divisor.
    """
    length = x.shape[-1]
    least = -(-length // 32_768)
    parts = next((n for n in range(least, 64) if n and length % n == 0), 1)

    def whole(x: Array, per_row: Array) -> Array:
        return f(x, per_row).sum(-1, keepdims=True)

    def in_parts(x: Array, per_row: Array) -> Array:
        sums = whole(x.reshape(*x.shape[:-1], parts, length // parts), per_row[..., None])
        return lax.optimization_barrier(sums).sum(-2)

    if parts == 1 or jax.typeof(x).sharding.spec[-1] is not None:
        return whole(x, per_row)
    return lax.platform_dependent(x, per_row, cpu=in_parts, default=whole)
