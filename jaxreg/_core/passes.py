"""Steers what XLA's CPU backend stores and what it recomputes. No value changes."""

from collections.abc import Callable

import jax
from jax import Array, lax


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


def stored(mask: Array) -> Array:
    """A small mask, computed once and not again for each element that it is broadcast to.

    On CPU, fusion sees through barriers but not through a loop, here one that negates twice.
    """

    def through_loop(mask: Array) -> Array:
        return lax.fori_loop(0, 2, lambda _, mask: ~mask, mask)

    return lax.platform_dependent(mask, cpu=through_loop, default=lambda mask: mask)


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
