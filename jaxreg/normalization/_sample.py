"""A rough mean, from a small and even sample of an array."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxreg._core import cpu, dtypes

_SAMPLE_EVERY = 512


def count(x: Array, mask: Array | None, axes: tuple[int, ...]) -> Array:
    """How many elements along the axes are unmasked."""
    mask = jnp.ones((1,) * x.ndim, bool) if mask is None else mask
    counted = dtypes.real(mask.sum(axes, np.int32, keepdims=True), x.dtype)
    repeats = (dtypes.real(x.shape[axis], x.dtype) for axis in axes if mask.shape[axis] == 1)
    return math.prod(repeats, start=counted)


@cpu.computed_once
def rough_mean(x: Array, mask: Array | None, axes: tuple[int, ...]) -> Array:
    """The mean of about 1 in 512 of the unmasked elements, and 0 if there are none.

    Whatever the data, the mean of such a share is within `sqrt(512)`, or 23, standard deviations of
    the whole mean.
    """
    every = _SAMPLE_EVERY
    # The batch comes last, as it is the axis that devices most often split.
    for axis in sorted(axes, key=lambda axis: axis == 0):
        stride = _stride(x, axis, every, mask is not None and mask.shape[axis] != 1)
        if stride > 1:
            x, mask = _thinned(x, mask, axis, stride)
            every //= stride
    total = dtypes.widen(x).sum(axes, keepdims=True, where=mask)
    return total / jnp.maximum(count(x, mask, axes), 1).astype(total.dtype)


def _stride(x: Array, axis: int, most: int, masked: bool) -> int:
    """The length, up to `most`, of the runs along an axis that each give one element."""
    size = x.shape[axis]
    if not isinstance(size, int) or not size:
        return 1
    if axis == 0:
        # A run that spanned two devices would need an exchange.
        mesh = jax.typeof(x).sharding.mesh
        size //= math.gcd(size, math.prod(mesh.shape[name] for name in mesh.auto_axes))
    elif not masked:
        return min(size, most)
    return max(n for n in range(1, most + 1) if size % n == 0)


def _thinned(x: Array, mask: Array | None, axis: int, stride: int) -> tuple[Array, Array | None]:
    """Takes the middle element of each run, or its first unmasked one. Also returns their mask."""
    if mask is None or mask.shape[axis] == 1:
        return lax.slice_in_dim(x, stride // 2, None, stride, axis), mask
    runs = (x.shape[axis] // stride, stride)
    x, mask = (a.reshape(a.shape[:axis] + runs + a.shape[axis + 1 :]) for a in (x, mask))
    first = mask.argmax(axis + 1, keepdims=True)
    chosen = jnp.take_along_axis(x, first, axis + 1, mode="promise_in_bounds")
    return chosen.squeeze(axis + 1), mask.any(axis + 1)
