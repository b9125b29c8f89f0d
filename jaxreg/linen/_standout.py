"""Adaptive dropout for Linen."""

from collections.abc import Callable

import flax.linen as nn
from jax import Array
from jax.typing import ArrayLike

from jaxreg._layers.standout import layer_standout
from jaxreg.linen._stochastic import Elementwise, draw


class Standout(Elementwise):
    """`activation(layer(x))` under `jaxreg.standout`, and its expectation when deterministic.

    Attributes:
        layer: Gives the pre-activations, such as a `Dense` or a `Conv`.
        gate: Gives the logits of keeping from `x`, and learns by the gradient of the expectation.
            By default the logits are the pre-activations, so that the weights are shared.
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
