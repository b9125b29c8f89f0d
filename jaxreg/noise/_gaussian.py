"""Gaussian noise, added or multiplied."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core import bits, checks, dtypes
from jaxreg._core.sharding import AxisName
from jaxreg.noise._common import gain, kernel, scale_kept, switch


@kernel("axis_name")
def _add(key: Array, x: Array, stddev: Array, *, axis_name: AxisName) -> Array:
    stddev = dtypes.real(stddev, x.dtype)
    noise = bits.normal(bits.words(key, x, (), axis_name)).astype(stddev.dtype)
    return (x.astype(stddev.dtype) + stddev * noise).astype(x.dtype)


@kernel("axis_name")
def _multiply(key: Array, x: Array, rate: Array, *, axis_name: AxisName) -> Array:
    rate = dtypes.real(rate, x.dtype)
    # The inner `where` keeps the square root's infinite slope at 0 out of the gradient.
    stddev = jnp.where(rate == 0, 0, jnp.sqrt(jnp.where(rate == 0, 1, rate * gain(rate, x.dtype))))
    noise = bits.normal(bits.words(key, x, (), axis_name)).astype(rate.dtype)
    return scale_kept(rate < 1, x, 1 + stddev * noise)


@jax.named_scope("gaussian_noise")
def gaussian_noise(
    key: Array | None,
    x: ArrayLike,
    stddev: ArrayLike,
    *,
    deterministic: ArrayLike = False,
    axis_name: AxisName = None,
) -> Array:
    """Adds noise to inputs or features: `x + stddev * N(0, 1)`.

    To first order, this penalizes the slope of the model's output in `x`.

    Bishop, [Training with Noise is Equivalent to Tikhonov
    Regularization](https://doi.org/10.1162/neco.1995.7.1.108), 1995.

    Args:
        key: A PRNG key. It may be None if `deterministic` is True.
        x: An array of floats.
        stddev: The standard deviation of the noise.
        deterministic: Return `x`, as at test time.
        axis_name: As in `dropout`.

    Returns:
        An array like `x`.

    >>> import jax, jax.numpy as jnp, jaxreg
    >>> print(f"{jaxreg.gaussian_noise(jax.random.key(0), jnp.zeros(10_000), 0.5).std():.1f}")
    0.5
    """
    x = checks.floats("x", x)
    stddev = checks.number("stddev", stddev, 0)
    return switch(
        key, stddev, deterministic, x, lambda key: _add(key, x, stddev, axis_name=axis_name)
    )


@jax.named_scope("gaussian_dropout")
def gaussian_dropout(
    key: Array | None,
    x: ArrayLike,
    rate: ArrayLike,
    *,
    deterministic: ArrayLike = False,
    axis_name: AxisName = None,
) -> Array:
    """Multiplies by noise with the mean and variance of dropout's: `x * N(1, rate / (1 - rate))`.

    It regularizes as dropout does, but zeroes nothing.

    Srivastava et al., [Dropout: A Simple Way to Prevent Neural Networks from
    Overfitting](https://jmlr.org/papers/v15/srivastava14a.html), 2014, section 10.

    Args:
        key: A PRNG key. It may be None if `deterministic` is True.
        x: An array of floats.
        rate: The rate of the dropout to imitate. At 1 the output is 0.
        deterministic: Return `x`, as at test time.
        axis_name: As in `dropout`.

    Returns:
        An array like `x`.

    >>> import jax, jax.numpy as jnp, jaxreg
    >>> print(f"{jaxreg.gaussian_dropout(jax.random.key(0), jnp.ones(10_000), 0.2).std():.1f}")
    0.5
    """
    x = checks.floats("x", x)
    rate = checks.probability("rate", rate)
    return switch(
        key, rate, deterministic, x, lambda key: _multiply(key, x, rate, axis_name=axis_name)
    )
