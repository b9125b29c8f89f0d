"""Standardization by mean and variance: the maths that batch and group normalization share."""

import dataclasses
import functools
import math
from collections.abc import Hashable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxreg._core import dtypes
from jaxreg._core.cpu import alias, centered


class Moments(NamedTuple):
    """Statistics that broadcast against the input. With a size of 0 they are 0 and 1."""

    mean: Array
    var: Array
    size: Array


@dataclasses.dataclass(frozen=True)
class Pool:
    """Which elements share statistics: along `axes`, in runs of channels, and across devices."""

    axes: tuple[int, ...]
    group_size: int = 1
    axis_name: Hashable = None
    axis_index_groups: tuple[tuple[int, ...], ...] | None = None

    def total(self, values: Array, mask: Array | None) -> Array:
        """Each pool's sum, at each of its channels."""
        if mask is not None:
            values = jnp.where(mask, values, 0)
        # Reducing the long axes first leaves the groups to a small array.
        return self._gather(values.sum(self.axes, keepdims=True))

    def count(self, x: Array, mask: Array | None) -> Array:
        """How many elements each pool holds."""
        dtype = jnp.finfo(dtypes.wide(x.dtype)).dtype
        mask = jnp.ones((1,) * x.ndim, bool) if mask is None else mask
        repeats = math.prod(x.shape[axis] for axis in self.axes if mask.shape[axis] == 1)
        return self._gather(
            mask.sum(self.axes, np.int32, keepdims=True).astype(dtype) * float(repeats)
        )

    def _gather(self, sums: Array) -> Array:
        if self.group_size > 1 and sums.shape[-1] == 1:
            sums = sums * self.group_size
        elif self.group_size > 1:
            groups = sums.reshape(
                *sums.shape[:-1], sums.shape[-1] // self.group_size, self.group_size
            )
            sums = (jnp.zeros_like(groups) + groups.sum(-1, keepdims=True)).reshape(sums.shape)
        if self.axis_name is None:
            return sums
        return lax.psum(sums, self.axis_name, axis_index_groups=self.axis_index_groups)


def apply(x: Array, mean: Array, var: Array, scale: Array, bias: Array, epsilon: Array) -> Array:
    """`(x - mean) / sqrt(var + epsilon) * scale + bias`, in the dtype of `mean`."""
    return centered(x, mean, 3) * (lax.rsqrt(var + epsilon) * scale) + bias


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def standardize(
    pool: Pool,
    dtype: np.dtype,
    x: Array,
    scale: Array,
    bias: Array,
    epsilon: Array,
    mask: Array | None,
) -> tuple[Array, Moments]:
    """Normalizes by the input's own moments.

    The variance takes a second pass: `E[x^2] - E[x]^2` cancels when the mean is large.
    """
    count = pool.count(x, mask)
    divisor = jnp.maximum(count, 1)
    mean = pool.total(x.astype(dtypes.wide(x.dtype)), mask) / divisor
    deviation = centered(x, mean, 1)
    var = pool.total((deviation * deviation.conj()).real, mask) / divisor
    var = jnp.where(count > 0, var, 1)
    return apply(x, mean, var, scale, bias, epsilon).astype(dtype), Moments(mean, var, count)


@standardize.defjvp
def _standardize_jvp(pool: Pool, dtype: np.dtype, primals: tuple, tangents: tuple) -> tuple:
    # Arranged so that the transpose, which is the gradient, takes just two long sums.
    # The checkpoint stores x for it, and not x - mean in float32.
    @functools.partial(jax.checkpoint, prevent_cse=False)
    def push(primals: tuple, moments: Moments, tangents: tuple) -> tuple[Array, Moments]:
        (x, scale, _, epsilon, mask), (dx, dscale, dbias, depsilon) = primals, tangents
        dx, divisor = dx.astype(moments.mean.dtype), jnp.maximum(moments.size, 1)
        summed, broadcast = centered(x, moments.mean, 4), centered(x, moments.mean, 2)
        if mask is not None:
            # Padding may hold anything, and must not reach the gradient as 0 * NaN.
            summed = jnp.where(mask, summed, 0)
            broadcast = jnp.where(mask | jnp.isfinite(x), broadcast, 0)
        dmean = pool.total(dx, mask) / divisor
        dvar = 2 * pool.total((summed.conj() * dx).real, None) / divisor
        inverse = lax.rsqrt(moments.var + epsilon)
        dgain = inverse * (dscale - 0.5 * inverse**2 * (dvar + depsilon) * scale)
        terms = [dx * (inverse * scale), broadcast * dgain]
        terms.append(jnp.zeros_like(dx) + (dbias - dmean * (inverse * scale)))
        if dtype != dx.dtype:
            terms = [alias(term.astype(dtype), copy) for copy, term in enumerate(terms)]
        return terms[0] + terms[1] + terms[2], Moments(dmean, dvar, jnp.zeros_like(moments.size))

    result = standardize(pool, dtype, *primals)
    return result, push(primals, result[1], tangents[:4])
