"""Bernoulli dropout: of elements, of channels, and of features along a whole sequence."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core import bits, checks, dtypes
from jaxreg._core.sharding import AxisName
from jaxreg.noise._common import check_rank, gain, kernel, scale_kept, switch


@kernel("shared", "axis_name", "inverted")
def _drop(
    key: Array, x: Array, rate: Array, *, shared: tuple, axis_name: AxisName, inverted: bool = True
) -> Array:
    keep = bits.keep_like(key, x, rate, shared, axis_name)
    factor = gain(rate, x.dtype) if inverted else checks.poison(1.0, ~jnp.isnan(rate))
    return scale_kept(keep, x, factor)


@jax.named_scope("dropout")
def dropout(
    key: Array | None,
    x: ArrayLike,
    rate: ArrayLike,
    *,
    broadcast_dims: Sequence[int] = (),
    deterministic: ArrayLike = False,
    axis_name: AxisName = None,
) -> Array:
    """Zeroes each element with probability `rate`, and divides the others by `1 - rate`.

    That is `x * mask / (1 - rate)`, whose expectation is `x`. No unit can then rely on another.

    Srivastava et al., [Dropout: A Simple Way to Prevent Neural Networks from
    Overfitting](https://jmlr.org/papers/v15/srivastava14a.html), 2014.

    Args:
        key: A PRNG key. It may be None if `deterministic` is True.
        x: An array of floats.
        rate: The probability of dropping.
        broadcast_dims: The axes along which the mask is shared.
        deterministic: Return `x`, as at test time.
        axis_name: Under `shard_map`, the mesh axis that splits the first dimension of `x`, or the
            `PartitionSpec` of `x`. With a replicated key, each shard then gets its part of the
            mask that the whole array would get. Without it, the axes over which `x` varies are
            taken to split the first dimension whose mask is not shared.

    Returns:
        An array like `x`.

    >>> import jax, jax.numpy as jnp, jaxreg
    >>> print(jaxreg.dropout(jax.random.key(0), jnp.ones(8), 0.5))
    [2. 0. 2. 2. 0. 0. 0. 2.]
    """
    x = checks.floats("x", x, complex_ok=True)
    rate = checks.probability("rate", rate)
    shared = checks.axes("broadcast_dims", broadcast_dims, x.ndim)

    def training(key: Array) -> Array:
        return _drop(key, x, rate, shared=shared, axis_name=axis_name)

    return switch(key, rate, deterministic, x, training)


@jax.named_scope("classic_dropout")
def classic_dropout(
    key: Array | None,
    x: ArrayLike,
    rate: ArrayLike,
    *,
    broadcast_dims: Sequence[int] = (),
    deterministic: ArrayLike = False,
    axis_name: AxisName = None,
) -> Array:
    """Dropout as first published: `x * mask` in training, and `x * (1 - rate)` at test time.

    Use it for weights that were trained that way.

    Hinton et al., [Improving neural networks by preventing co-adaptation of feature
    detectors](https://arxiv.org/abs/1207.0580), 2012.

    Args:
        key: A PRNG key. It may be None if `deterministic` is True.
        x: An array of floats.
        rate: The probability of dropping.
        broadcast_dims: The axes along which the mask is shared.
        deterministic: Return `x * (1 - rate)`, as at test time.
        axis_name: As in `dropout`.

    Returns:
        An array like `x`.

    >>> import jax.numpy as jnp, jaxreg
    >>> print(jaxreg.classic_dropout(None, jnp.ones(2), 0.25, deterministic=True))
    [0.75 0.75]
    """
    x = checks.floats("x", x, complex_ok=True)
    rate = checks.probability("rate", rate)
    shared = checks.axes("broadcast_dims", broadcast_dims, x.ndim)

    def training(key: Array) -> Array:
        return _drop(key, x, rate, shared=shared, axis_name=axis_name, inverted=False)

    share = 1 - dtypes.real(rate, x.dtype)
    only_trains = checks.flag("deterministic", deterministic) is False
    evaluation = x if only_trains else scale_kept(share > 0, x, share)
    return switch(key, rate, deterministic, evaluation, training)


def spatial_dropout(
    key: Array | None,
    x: ArrayLike,
    rate: ArrayLike,
    *,
    deterministic: ArrayLike = False,
    axis_name: AxisName = None,
) -> Array:
    """Drops whole channels: `x * mask / (1 - rate)`, with a draw for each example and channel.

    Neighbouring pixels are so alike that dropping them one by one hides little.

    Tompson et al., [Efficient Object Localization Using Convolutional
    Networks](https://arxiv.org/abs/1411.4280), 2015.

    Args:
        key: A PRNG key. It may be None if `deterministic` is True.
        x: `[batch, *spatial, channels]`.
        rate: The probability of dropping.
        deterministic: Return `x`, as at test time.
        axis_name: As in `dropout`.

    Returns:
        An array like `x`.

    >>> import jax, jax.numpy as jnp, jaxreg
    >>> print(jaxreg.spatial_dropout(jax.random.key(0), jnp.ones((1, 2, 8)), 0.5)[0])
    [[2. 0. 2. 2. 0. 0. 0. 2.]
     [2. 0. 2. 2. 0. 0. 0. 2.]]
    """
    x = checks.array("x", x)
    check_rank(x, "[batch, *spatial, channels]", 3)
    spatial = range(1, x.ndim - 1)
    return dropout(
        key, x, rate, broadcast_dims=spatial, deterministic=deterministic, axis_name=axis_name
    )


def variational_dropout(
    key: Array | None,
    x: ArrayLike,
    rate: ArrayLike,
    *,
    time_axis: int = 1,
    deterministic: ArrayLike = False,
    axis_name: AxisName = None,
) -> Array:
    """Drops the same features at every step of a sequence: `x * mask / (1 - rate)`.

    For the state inside a recurrent layer, use `VariationalRNN`.

    Gal and Ghahramani, [A Theoretically Grounded Application of Dropout in Recurrent Neural
    Networks](https://arxiv.org/abs/1512.05287), 2016.

    Args:
        key: A PRNG key. It may be None if `deterministic` is True.
        x: Whole sequences, with the features last.
        rate: The probability of dropping.
        time_axis: The axis along which the mask is shared.
        deterministic: Return `x`, as at test time.
        axis_name: As in `dropout`.

    Returns:
        An array like `x`.

    >>> import jax, jax.numpy as jnp, jaxreg
    >>> print(jaxreg.variational_dropout(jax.random.key(0), jnp.ones((1, 2, 8)), 0.5)[0])
    [[2. 0. 2. 2. 0. 0. 0. 2.]
     [2. 0. 2. 2. 0. 0. 0. 2.]]
    """
    x = checks.array("x", x)
    time = checks.axes("time_axis", time_axis, x.ndim)
    if x.ndim - 1 in time:
        raise ValueError(
            f"time_axis={time_axis} is the feature axis of x, of shape {x.shape}. Applied to one "
            "step at a time, the mask would change each step: pass whole sequences, "
            "[batch, time, features], or use VariationalRNN."
        )
    return dropout(
        key, x, rate, broadcast_dims=time, deterministic=deterministic, axis_name=axis_name
    )
