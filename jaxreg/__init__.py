"""Regularization for JAX, as pure functions with explicit PRNG keys."""

from jaxreg import select

__all__ = ["select"]
