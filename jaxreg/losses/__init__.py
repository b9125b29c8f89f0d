"""Losses and penalties on a classifier's, a language model's or a policy's outputs."""

from jaxreg.losses._information import entropy, kl_divergence
from jaxreg.losses._linear import TokenStatistics, linear_cross_entropy, token_statistics
from jaxreg.losses._smoothing import smoothed_binary_cross_entropy, smoothed_cross_entropy

__all__ = [
    "TokenStatistics",
    "entropy",
    "kl_divergence",
    "linear_cross_entropy",
    "smoothed_binary_cross_entropy",
    "smoothed_cross_entropy",
    "token_statistics",
]
