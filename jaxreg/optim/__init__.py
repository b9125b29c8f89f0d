"""Penalties, constraints and layer-wise rates as optax gradient transformations."""

from jaxreg.optim._add_penalty import add_penalty
from jaxreg.optim._layerwise import layerwise_decay
from jaxreg.optim._max_norm import max_norm
from jaxreg.optim._proximal import proximal_adam, proximal_sgd

__all__ = ["add_penalty", "layerwise_decay", "max_norm", "proximal_adam", "proximal_sgd"]
