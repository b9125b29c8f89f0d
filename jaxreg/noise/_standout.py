"""Adaptive dropout."""

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxreg._core import bits, checks, dtypes
from jaxreg._core.sharding import AxisName
from jaxreg.noise._common import kernel, scale_kept, switch


def _score(x: Array, logits: ArrayLike, alpha: ArrayLike, beta: ArrayLike) -> Array:
    return dtypes.real(alpha, x.dtype) * dtypes.real(logits, x.dtype) + dtypes.real(beta, x.dtype)


@jax.jit
def _expectation(x: Array, logits: Array, alpha: Array, beta: Array) -> Array:
    share = jax.nn.sigmoid(_score(x, logits, alpha, beta))
    return scale_kept(share != 0, x, share)


@kernel("straight_through", "axis_name")
def _sample(
    key: Array,
    x: Array,
    logits: Array,
    alpha: Array,
    beta: Array,
    *,
    straight_through: bool,
    axis_name: AxisName,
) -> Array:
    rate = jax.nn.sigmoid(-_score(x, logits, alpha, beta))
    # A rate of NaN keeps nothing. The result must then be NaN, and not a plausible 0.
    dropped = lax.stop_gradient(0 * rate).astype(x.dtype)
    y = jnp.where(bits.keep_like(key, x, rate, (), axis_name), x, dropped)
    if not straight_through:
        return y
    # This adds 0, whose gradient in the logits is that of the expectation.
    return y + scale_kept(jnp.isfinite(x), lax.stop_gradient(x), lax.stop_gradient(rate) - rate)


@jax.named_scope("standout")
def standout(
    key: Array | None,
    x: ArrayLike,
    logits: ArrayLike,
    *,
    alpha: ArrayLike = 1.0,
    beta: ArrayLike = 0.0,
    straight_through: bool = False,
    deterministic: ArrayLike = False,
    axis_name: AxisName = None,
) -> Array:
    """Keeps each element, unscaled, with probability `sigmoid(alpha * logits + beta)`.

    This is adaptive dropout: a unit that is sure of its feature is dropped less often.

    Ba and Frey, [Adaptive dropout for training deep neural
    networks](https://papers.nips.cc/paper/5032-adaptive-dropout-for-training-deep-neural-networks),
    2013.

    Args:
        key: A PRNG key. It may be None if `deterministic` is True.
        x: A layer's activations.
        logits: The same layer's pre-activations, or another network's. It broadcasts to `x`.
        alpha: Scales the logits.
        beta: Shifts the logits.
        straight_through: Give the logits the gradient of the expectation. A sampled mask has
            none, so a network that serves only for the logits would not learn.
        deterministic: Return the expectation: `x` times the probability.
        axis_name: As in `dropout`.

    Returns:
        An array like `x`.

    >>> import jax.numpy as jnp, jaxreg
    >>> print(jaxreg.standout(None, jnp.ones(2), jnp.zeros(2), deterministic=True))
    [0.5 0.5]
    """
    x = checks.floats("x", x)
    logits = checks.broadcastable("logits", checks.floats("logits", logits), x.shape)
    alpha = checks.number("alpha", alpha)
    beta = checks.number("beta", beta)
    straight_through = checks.boolean("straight_through", straight_through)

    def training(key: Array) -> Array:
        return _sample(
            key, x, logits, alpha, beta, straight_through=straight_through, axis_name=axis_name
        )

    only_trains = checks.flag("deterministic", deterministic) is False
    evaluation = x if only_trains else _expectation(x, logits, alpha, beta)
    return switch(key, None, deterministic, evaluation, training)
