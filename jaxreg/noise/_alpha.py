"""Alpha dropout, for self-normalizing networks."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core import bits, checks, dtypes
from jaxreg._core.sharding import AxisName
from jaxreg.noise._common import gain, kernel, switch

_SATURATION = -1.7580993408473766  # The limit of SELU toward minus infinity.


@kernel("axis_name")
def _drop(key: Array, x: Array, rate: Array, *, axis_name: AxisName) -> Array:
    keep = bits.keep_like(key, x, rate, (), axis_name)
    rate = dtypes.real(rate, x.dtype)
    factor = jnp.sqrt(gain(rate, x.dtype) / (1 + rate * _SATURATION**2))
    dropped = jnp.where(keep, x.astype(rate.dtype), _SATURATION)
    return (factor * (dropped - rate * _SATURATION)).astype(x.dtype)


@jax.named_scope("alpha_dropout")
def alpha_dropout(
    key: Array | None,
    x: ArrayLike,
    rate: ArrayLike,
    *,
    deterministic: ArrayLike = False,
    axis_name: AxisName = None,
) -> Array:
    """Dropout for SELU networks, which keeps a mean of 0 and a variance of 1.

    A dropped element is set to SELU's lower limit `s`, and then all are shifted and scaled:
    `(where(keep, x, s) - rate * s) / sqrt((1 - rate) * (1 + rate * s**2))`.

    Klambauer et al., [Self-Normalizing Neural Networks](https://arxiv.org/abs/1706.02515), 2017.

    Args:
        key: A PRNG key. It may be None if `deterministic` is True.
        x: An array of floats.
        rate: The probability of dropping.
        deterministic: Return `x`, as at test time.
        axis_name: As in `dropout`.

    Returns:
        An array like `x`.

    >>> import jax, jaxreg
    >>> x = jax.random.normal(jax.random.key(1), (10_000,))
    >>> print(f"{jaxreg.alpha_dropout(jax.random.key(0), x, 0.2).std():.1f}")
    1.0
    """
    x = checks.floats("x", x)
    rate = checks.probability("rate", rate)
    return switch(key, rate, deterministic, x, lambda key: _drop(key, x, rate, axis_name=axis_name))
