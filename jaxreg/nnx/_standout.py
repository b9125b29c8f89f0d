"""Adaptive dropout for NNX."""

from collections.abc import Callable
from typing import Unpack

from flax import nnx
from jax import Array
from jax.typing import ArrayLike

from jaxreg._layers.standout import layer_standout
from jaxreg.nnx._stochastic import Options, Source, Stochastic, draw


class Standout(Stochastic):
    """Adaptive dropout, which keeps each unit with a probability that depends on the input.

    The output is `activation(layer(x)) * mask`, and the mask is 1 with probability
    `sigmoid(alpha * logits + beta)`. When deterministic, that probability takes its place.

    Ba and Frey, [Adaptive dropout for training deep neural
    networks](https://papers.nips.cc/paper/5032-adaptive-dropout-for-training-deep-neural-networks),
    2013.

    Args:
        layer: Gives the pre-activations, such as a `Linear` or a `Conv`.
        activation: The function applied to the pre-activations.
        gate: Computes the logits from `x`, and learns by the gradient of the expectation. By
            default the logits are the pre-activations, so that the weights are shared.
        alpha: Scales the logits.
        beta: Shifts the logits.
        **options: `deterministic`, `rng_collection`, `axis_name` and `rngs`, as in `Dropout`.

    >>> import jax.numpy as jnp, jaxreg
    >>> layer = jaxreg.nnx.Standout(lambda x: 2 * x, beta=-2.0)
    >>> print(layer(jnp.ones(2), deterministic=True))
    [1. 1.]
    """

    def __init__(
        self,
        layer: Callable[..., Array],
        activation: Callable[[Array], Array] = nnx.relu,
        gate: Callable[..., Array] | None = None,
        alpha: float | Array = 1.0,
        beta: float | Array = 0.0,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(**options)
        self.layer, self.activation, self.gate = layer, activation, gate
        self.alpha, self.beta = alpha, beta

    def __call__(
        self, x: ArrayLike, *, deterministic: ArrayLike | None = None, rngs: Source | Array = None
    ) -> Array:
        key, flag = draw(self, (None,), deterministic, rngs, self.rngs)
        return layer_standout(self, key, x, flag)
