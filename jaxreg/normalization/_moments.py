"""Standardization by mean and variance: the maths that batch and group normalization share."""

import functools
import math
from collections.abc import Hashable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core import cpu, sharding
from jaxreg.normalization._sample import count, rough_mean

# Up to this many devices exchange their moments in one all-reduce, whose size grows with them.
_FEW_DEVICES = 32
# With this, the gradient keeps `x` itself, which may be narrow, and not its deviations in float32.
_recomputed = functools.partial(jax.checkpoint, prevent_cse=False)


class Moments(NamedTuple):
    """The mean, biased variance and size of each pool. An empty pool has mean 0 and variance 1.

    The mean is held in two parts: a rough estimate, called the pilot, and the offset from that.
    """

    pilot: Array
    offset: Array
    var: Array
    size: Array

    @property
    def mean(self) -> Array:
        return self.pilot + self.offset


class Pool(NamedTuple):
    """Says which elements share a mean and a variance.

    They lie along `axes`, in a group of `group_size` neighbouring channels, and on the devices of
    `axis_name`. A statistic has size 1 on `axes`, and an entry for each group on the last axis.
    """

    axes: tuple[int, ...]
    group_size: int = 1
    axis_name: tuple[Hashable, ...] = ()
    axis_index_groups: tuple[tuple[int, ...], ...] | None = None

    def in_groups(self, values: Array) -> Array:
        """Reshapes the channels to `[groups, group_size]`, or to `[1, 1]` if they broadcast."""
        size = 1 if values.shape[-1] == 1 else self.group_size
        return values.reshape(*values.shape[:-1], values.shape[-1] // size, size)

    def per_channel(self, statistic: Array) -> Array:
        """Repeats each group's statistic for its channels."""
        return statistic if self.group_size == 1 else jnp.repeat(statistic, self.group_size, -1)

    def across_devices(self, *values: Array) -> tuple[Array, ...]:
        """The sums over the named devices."""
        return lax.psum(values, self.axis_name, axis_index_groups=self.axis_index_groups)


def moments(pool: Pool, x: Array, mask: Array | None) -> Moments:
    """Each pool's moments, from one pass over `x`.

    For any `p`, `mean = p + E[x - p]` and `var = E[(x - p)^2] - E[x - p]^2`. With `p = 0` the
    variance cancels when the mean is large, so the pilot `p` is a rough mean.
    """
    axes, mask = (*pool.axes, x.ndim), None if mask is None else pool.in_groups(mask)
    pilot = rough_mean(pool.in_groups(lax.stop_gradient(x)), mask, axes)[..., 0]

    @_recomputed
    def sums(x: Array) -> tuple[Array, Array]:
        deviation = pool.in_groups(x.astype(pilot.dtype) - pool.per_channel(pilot))
        deviation = deviation if mask is None else jnp.where(mask, deviation, 0)
        return _sums(deviation, _square(deviation), axes)

    (first, second), size = sums(x), count(pool.in_groups(x), mask, axes)
    result = _about(pilot, first[..., 0], second[..., 0], size[..., 0])
    result = _across_devices(pool, result) if pool.axis_name else result
    return result._replace(var=jnp.where(result.size > 0, result.var, 1))


def standardize(
    pool: Pool, x: Array, by: Moments, scale: Array, bias: Array, epsilon: Array
) -> Array:
    """`(x - mean) / sqrt(var + epsilon) * scale + bias`, in the dtype of `scale`."""
    inverse = lax.rsqrt(by.var + epsilon).astype(scale.dtype)
    positions = math.prod(x.shape[axis] for axis in pool.axes)
    if pool.group_size > 1 and isinstance(positions, int) and positions < 8:
        # A gain for each channel of each example would be nearly as large as `x`.
        pilot, offset, inverse = map(pool.per_channel, (by.pilot, by.offset, inverse))
        return (x.astype(scale.dtype) - pilot - offset) * inverse * scale + bias

    mean, gain = pool.per_channel(by.mean), pool.per_channel(inverse) * scale
    # The mean acts on the output as the bias does. Written so, the two share the sum over `x` that
    # their gradients need.
    center = lax.stop_gradient(mean)
    shift = bias - (mean - center) * gain
    return _recomputed(lambda x: _line(x.astype(center.dtype) - center, gain, shift))(x)


@cpu.summed_together
def _sums(first: Array, second: Array, axes: tuple[int, ...]) -> tuple[Array, Array]:
    return first.sum(axes, keepdims=True), second.sum(axes, keepdims=True)


@cpu.gradients_summed_together
def _line(deviation: Array, gain: Array, shift: Array) -> Array:
    return deviation * gain + shift


def _square(values: Array) -> Array:
    return (values * values.conj()).real


def _about(pilot: Array, first: Array, second: Array, size: Array) -> Moments:
    """The moments, from the sums of the deviations from `pilot` and of their squares."""
    divisor = jnp.maximum(size, 1)
    offset = first / divisor.astype(first.dtype)
    var = second / divisor - _square(offset)
    return Moments(pilot, offset, jnp.where(var < 0, 0, var), jnp.broadcast_to(size, var.shape))


def _across_devices(pool: Pool, local: Moments) -> Moments:
    """The moments of all the devices' elements together."""
    total, devices = pool.across_devices, sharding.axis_size(pool.axis_name)
    mean, var, size = (a.astype(local.mean.dtype) for a in (local.mean, local.var, local.size))
    if devices <= _FEW_DEVICES:
        # Each device fills its own row of a table, and the sum of the tables holds every row.
        row = jnp.stack([mean, var, size])
        mine = jnp.arange(devices).reshape(-1, *(1,) * row.ndim) == lax.axis_index(pool.axis_name)
        mean, var, size = total(jnp.where(mine, row[None], 0))[0].swapaxes(0, 1)
        total = lambda *rows: [row.sum(0) for row in rows]  # noqa: E731
    rough, whole = total(size * lax.stop_gradient(mean), size)
    pilot = rough / jnp.where(whole == 0, 1, whole)
    offset = mean - jnp.broadcast_to(pilot, mean.shape)
    first, second = total(size * offset, size.real * (var.real + _square(offset)))
    return _about(pilot, first, second, whole.real)
