"""Has XLA's CPU backend take two sums in one pass. Values change only by the order of addition.

That backend gives each sum a pass of its own, and writes whatever two sums share to memory. It does
vectorize a short sum of complex numbers, whose two parts can hold the two arrays. That makes a norm
with its gradients about 1.3 times as fast. The small arrays on either side of a pass are stored, or
they would be computed again for each element: that is 1.2 to 1.5 times as fast on small maps.
"""

import functools
from collections.abc import Callable
from typing import TypeAlias

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core import cpu

Pair: TypeAlias = tuple[Array, Array]
Shape: TypeAlias = tuple[int, ...]


def _applies(x: Array, axes: Shape) -> bool:
    """Whether `x` is real, on no mesh, and summed over enough rows that run along its last axis."""
    known = all(isinstance(size, int) and size for size in x.shape)
    plain = known and not jnp.iscomplexobj(x) and jax.typeof(x).sharding.mesh.empty
    return plain and x.ndim - 1 not in axes and any(x.shape[axis] > 2 for axis in axes)


def _applies_in_groups(x: Array, axes: Shape) -> bool:
    """The same for `[..., groups, group_size]`, whose last axis is summed too."""
    return _applies(lax.collapse(x, x.ndim - 2), axes[:-1])


def _sum_pair(a: Array, b: Array, axes: Shape) -> Pair:
    """Both sums. Up to 16 parts of one axis are added first, in one pass, which leaves little."""

    def cost(axis: int, parts: int) -> float:
        padding = -a.shape[axis] % parts
        return 1 / parts + (0.2 + padding / a.shape[axis] if padding else 0)

    axis, parts = min(((i, n) for i in axes for n in range(1, 17)), key=lambda c: cost(*c))
    pads = [(0, -size % parts if i == axis else 0) for i, size in enumerate(a.shape)]
    both = jnp.pad(lax.complex(a, b), pads)
    both = both.reshape(*a.shape[:axis], parts, -1, *a.shape[axis + 1 :]).sum(axis)
    return both.real.sum(axes, keepdims=True), both.imag.sum(axes, keepdims=True)


def computed_once(mean: Callable[[Array, Array | None, Shape], Array]) -> Callable[..., Array]:
    """Wraps `mean(x, mask, axes)` of `[..., groups, group_size]`, which a later pass subtracts."""

    @functools.wraps(mean)
    def wrapped(x: Array, mask: Array | None, axes: Shape) -> Array:
        result = mean(x, mask, axes)
        return cpu.stored(result) if _applies_in_groups(x, axes) else result

    return wrapped


def summed_together(sums: Callable[[Array, Array, Shape], Pair]) -> Callable[..., Pair]:
    """Wraps `sums(a, b, axes)`, which keeps the dimensions of `[..., groups, group_size]`."""

    @functools.partial(jax.custom_jvp, nondiff_argnums=(2,))
    def together(a: Array, b: Array, axes: Shape) -> Pair:
        def by_channel(a: Array, b: Array) -> Pair:
            # A sum over a short last axis is slow, so it comes when little is left.
            rows = [lax.collapse(v, a.ndim - 2) for v in (a, b)]
            pair = _sum_pair(rows[0], rows[1], axes[:-1])
            a, b = (v.reshape(*v.shape[:-1], *a.shape[-2:]) for v in pair)
            return sums(a, b, axes[-1:])

        return lax.platform_dependent(a, b, cpu=by_channel, default=lambda a, b: sums(a, b, axes))

    together.defjvp(
        lambda axes, pair, tangents: (together(*pair, axes), sums(tangents[0], tangents[1], axes))
    )

    def wrapped(a: Array, b: Array, axes: Shape) -> Pair:
        if not _applies_in_groups(a, axes):
            return sums(a, b, axes)
        return cpu.stored(together(a, b, axes))

    return wrapped


def gradients_summed_together(line: Callable[[Array, Array, Array], Array]) -> Callable[..., Array]:
    """Wraps an elementwise `line(x, a, b)`, in which `a` and `b` have one shape and broadcast."""

    def wrapped(x: Array, a: Array, b: Array) -> Array:
        shape, axes = x.shape, tuple(axis for axis, size in enumerate(a.shape) if size == 1)
        if not _applies(x, axes):
            return line(x, a, b)
        like = jax.ShapeDtypeStruct(shape, a.dtype)
        # A broadcast is the transpose of a sum, so the gradient of this one is `_sum_pair`.
        by_transpose = jax.linear_transpose(lambda a, b: _sum_pair(a, b, axes), like, like)

        def plain(pair: Pair) -> Pair:
            return jnp.broadcast_to(pair[0], shape), jnp.broadcast_to(pair[1], shape)

        def rule(primals: tuple[Pair], tangents: tuple[Pair]) -> tuple[Pair, Pair]:
            return spread(*primals), lax.platform_dependent(
                *tangents, cpu=by_transpose, default=plain
            )

        spread = jax.custom_jvp(plain)
        spread.defjvp(rule)
        return line(x, *spread(cpu.stored((a, b))))

    return wrapped
