"""Adaptive dropout for Linen."""

from collections.abc import Callable

import flax.linen as nn
from jax import Array
from jax.typing import ArrayLike

from jaxreg._layers.standout import layer_standout
from jaxreg.linen._stochastic import Elementwise, draw


class Standout(Elementwise):
    """Adaptive dropout, which keeps each unit with a probability that depends on the input.

    The output is `activation(layer(x)) * mask`, and the mask is 1 with probability
    `sigmoid(alpha * logits + beta)`. When deterministic, that probability takes its place.

    Ba and Frey, [Adaptive dropout for training deep neural
    networks](https://papers.nips.cc/paper/5032-adaptive-dropout-for-training-deep-neural-networks),
    2013.

    Attributes:
        layer: Gives the pre-activations, such as a `Dense` or a `Conv`.
        activation: The function applied to the pre-activations.
        gate: Computes the logits from `x`, and learns by the gradient of the expectation. By
            default the logits are the pre-activations, so that the weights are shared.
        alpha: Scales the logits.
        beta: Shifts the logits.
        deterministic: Turns the noise off. Give it here or in the call.
        rng_collection: The RNG stream to draw from, unless the call is given a key as `rng`.
        axis_name: As in `jaxreg.dropout`.

    >>> import jax.numpy as jnp, jaxreg
    >>> layer = jaxreg.linen.Standout(lambda x: 2 * x, beta=-2.0)
    >>> print(layer.apply({}, jnp.ones(2), deterministic=True))
    [1. 1.]
    """

    layer: Callable[..., Array]
    activation: Callable[[Array], Array] = nn.relu
    gate: Callable[..., Array] | None = None
    alpha: float | Array = 1.0
    beta: float | Array = 0.0

    def __call__(
        self, x: ArrayLike, deterministic: ArrayLike | None = None, rng: Array | None = None
    ) -> Array:
        key, flag = draw(self, (None,), deterministic, rng)
        return layer_standout(self, key, x, flag)
