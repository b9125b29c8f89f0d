"""Adaptive dropout for NNX."""

from collections.abc import Callable
from typing import Unpack

from flax import nnx
from jax import Array
from jax.typing import ArrayLike

from jaxreg._layers.standout import layer_standout
from jaxreg.nnx._stochastic import Options, Source, Stochastic, draw


class Standout(Stochastic):
    """`activation(layer(x))` under `jaxreg.standout`, and its expectation when deterministic.

    Args:
        layer: Gives the pre-activations, such as a `Linear` or a `Conv`.
        gate: Gives the logits of keeping from `x`, and learns by the gradient of the expectation.
            By default the logits are the pre-activations, so that the weights are shared.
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
