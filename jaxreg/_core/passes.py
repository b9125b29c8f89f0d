"""Steers what XLA's CPU backend stores and what it recomputes. No value changes."""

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
