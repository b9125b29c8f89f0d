"""The random source of the whole dropout family: a keyed hash of each element's position.

A draw is a short elementwise function of (key, position). So it fuses into the operation that
uses it, need not be stored for the gradient, and is the same however the array is sharded.
Changing anything here changes users' masks. docs/randomness.md has the evidence of soundness.
"""

import math
from collections.abc import Collection, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import PartitionSpec
from jax.typing import ArrayLike

from jaxreg._core import sharding
from jaxreg._core.cpu import stored
from jaxreg._core.sharding import AxisName

_BLOCK = 2**32
# The constants of Chris Wellons's "triple32" hash, then the golden ratio. With only three rounds,
# the bytes of 2**28 words are measurably uneven, or masks correlate at lags such as 2**31 + 2**14.
_ROUNDS = ((17, 0xED5AD4BB), (11, 0xAC4C1B51), (15, 0x31848BAB), (16, 0x9E3779B1))
# A fit of log(m) on [1, 2], highest power first.
_LOG = (0.0304496582, -0.283832861, 1.11611123, -2.44006587, 3.51411712, -1.93676933)
# A minimax fit of ndtri(1 - p) / (1 - 2p) in sqrt(0.5 - log(4p(1 - p))), highest power first.
_QUANTILE = (
    -0.000208707515,
    0.00522182287,
    -0.0554817117,
    0.324509831,
    -1.13132079,
    2.38489326,
    -3.0305446,
    2.63812491,
    -0.982222869,
    1.26809535,
)


def _round_keys(key: Array, block: Array) -> list[Array]:
    """Three words for each block, by full Threefry: with raw key words, neighbours correlate."""
    data = jax.random.key_data(key)
    data = jnp.pad(data, (0, max(0, 2 - data.size)))
    key = jax.random.wrap_key_data(data[:2], impl="threefry2x32")
    for word in range(2, data.size):
        key = jax.random.fold_in(key, data[word])

    def expand(counter: Array) -> Array:
        return jax.random.key_data(jax.random.fold_in(key, counter))

    for _ in range(block.ndim + 1):
        expand = jax.vmap(expand)
    # Counting down keeps clear of the small integers that callers fold in.
    counters = ~(
        2 * block[..., None] + lax.broadcasted_iota(np.uint32, (1,) * block.ndim + (2,), block.ndim)
    )
    expanded = expand(counters)
    return [expanded[..., 0, 0], expanded[..., 0, 1], expanded[..., 1, 0]]


def split(key: Array, count: int = 2) -> Array:
    """New keys. `jax.random.split` counts in 64-bit integers, which TPUs have to emulate."""
    return jax.vmap(jax.random.fold_in, (None, 0))(key, jnp.arange(count, dtype=np.uint32))


def own_key(key: Array, x: Any, axis_name: AxisName = None) -> Array:
    """The key, made to differ between those shards of `x` that `sharding.unnamed` finds."""
    axes = sharding.unnamed(key, x, axis_name)
    return jax.random.fold_in(key, lax.axis_index(axes)) if axes else key


def words_at(key: Array, index: Array, block: ArrayLike = 0) -> Array:
    """Uniform uint32 words for the positions `block * 2**32 + index`."""
    offset, *others = _round_keys(key, jnp.asarray(block, np.uint32))
    states, zero = [index + offset], np.uint32(0)
    for (shift, multiplier), word in zip(_ROUNDS, [zero, *others, zero], strict=True):
        states.append((states[-1] ^ (states[-1] >> shift) ^ word) * np.uint32(multiplier))
    # The rounds are a permutation, which would sample without replacement. A sum of two does not.
    return states[-1] + states[1]


def words_of(key: Array, shape: Sequence[int], positions: Sequence[Array | None]) -> Array:
    """The words of an array of `shape`, at uint32 positions along each axis, which broadcast.

    An axis whose positions are None shares its words, and does not count.
    """
    # The row-major index of trailing axes while it fits in a word, then that of the others.
    terms, strides, part = ([], []), [1, 1], 0
    for size, position in reversed([*zip(shape, positions, strict=True)]):
        if position is None:
            continue
        # A size that `jax.export` leaves open is taken to fit.
        if not jax.export.is_symbolic_dim(strides[0] * strides[1] * size):
            part = 1 if strides[0] * size > _BLOCK else part
            if size >= _BLOCK or 2 * strides[1] * (size if part else 1) > _BLOCK:
                raise ValueError(
                    f"x has shape {tuple(shape)}, but each axis must be shorter than 2**32 and the "
                    "whole smaller than 2**48. Reshape or split it."
                )
        terms[part].append(position * _word(strides[part]))
        strides[part] *= size
    # Leading axes are summed first, so that no partial sum is nearly as large as the array.
    index, block = (sum(reversed(part), jnp.uint32(0)) for part in terms)
    return words_at(key, jnp.asarray(index), block)


def _word(size: Any) -> Any:
    symbolic = jax.export.is_symbolic_dim(size)
    return jnp.asarray(size).astype(np.uint32) if symbolic else np.uint32(size % _BLOCK)


def positions(
    key: Array, like: Array, shared: Collection[int] = (), axis_name: AxisName = None
) -> tuple[list[int], list[Array | None]]:
    """For `words_of`: the whole array's shape, and where this shard's elements lie in it.

    Under `shard_map`, the axes that `sharding.unnamed` finds are taken to split the first
    dimension that is not shared. If they do, the shard gets its part of the whole array's words.
    If they split another, it still gets words of its own.
    """
    own = [axis for axis in range(like.ndim) if axis not in shared]
    splits = sharding.by_dimension(axis_name, like)
    if own and own[0] and not isinstance(axis_name, PartitionSpec | None):
        raise ValueError(
            f"axis_name={axis_name!r} names the first dimension of shape {like.shape}, along which "
            "the mask is shared. Say which dimension it splits with a PartitionSpec, such as "
            f"jax.P({axis_name!r}) or jax.P(None, {axis_name!r})."
        )
    if own:
        splits[own[0]] += sharding.unnamed(key, like, axis_name)
    shape, along = [], []
    for axis, (size, names) in enumerate(zip(like.shape, splits, strict=True)):
        shape.append(size * sharding.axis_size(names))
        along.append(sharding.positions(like, axis, names) if axis in own else None)
    return shape, along


def words(
    key: Array, like: Array, shared: Collection[int] = (), axis_name: AxisName = None
) -> Array:
    """A uniform uint32 for each element of `like`, of size 1 along the `shared` axes."""
    result = words_of(key, *positions(key, like, shared, axis_name))
    return lax.broadcast_to_rank(result, like.ndim)


def keep(words: Array, rate: ArrayLike) -> Array:
    """False with probability `rate`, which is rounded to float32 whether traced or not."""
    rate = lax.stop_gradient(jnp.asarray(rate).astype(np.float32))
    # 2**32 - 256 is the largest float32 that a uint32 holds.
    threshold = jnp.clip(rate * 2.0**32, 0.0, 2.0**32 - 256).astype(np.uint32)
    return (words >= threshold) & (rate < 1)


@jax.jit
def keep_one(key: Array, rate: ArrayLike) -> Array:
    """What `keep_like` draws when all axes share one word."""
    return keep(words_at(key, jnp.uint32(0)), rate)


def keep_like(
    key: Array,
    like: Array,
    rate: ArrayLike,
    shared: Collection[int] = (),
    axis_name: AxisName = None,
) -> Array:
    """A mask that broadcasts to `like`, and is False with probability `rate`."""
    mask = keep(words(key, like, shared, axis_name), rate)
    return stored(mask) if shared else mask


def _polynomial(coefficients: tuple[float, ...], x: Array) -> Array:
    result = coefficients[0] * x + coefficients[1]
    for coefficient in coefficients[2:]:
        result = result * x + coefficient
    return result


def _log(x: Array) -> Array:
    """The logarithm of a positive float32 to within 2e-5, which is faster than an exact one."""
    word = lax.bitcast_convert_type(x, np.int32)
    mantissa = lax.bitcast_convert_type(word & 0x7FFFFF | 0x3F800000, np.float32)
    return ((word >> 23) - 127).astype(np.float32) * math.log(2) + _polynomial(_LOG, mantissa)


def normal(words: Array) -> Array:
    """Standard normal float32 values, by the inverse CDF: to 4 digits, out to 6.3 deviations."""
    signed = lax.bitcast_convert_type(words, np.int32).astype(np.float32) + 0.5
    tail = jnp.abs(signed) * 2.0**-32
    root = jnp.sqrt(0.5 - _log(4 * tail * (1 - tail)))
    return jnp.copysign(1 - 2 * tail, signed) * _polynomial(_QUANTILE, root)
