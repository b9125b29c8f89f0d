"""Penalties and constraints as optax gradient transformations."""

from jaxreg.optim._add_penalty import add_penalty

__all__ = ["add_penalty"]
