"""Penalties on a classifier's or a policy's outputs."""

from jaxreg.losses._entropy import entropy
from jaxreg.losses._smoothing import smoothed_cross_entropy

__all__ = ["entropy", "smoothed_cross_entropy"]
