"""Augmentation that is learned from the data, over networks that you supply.

See docs/learned-augmentation.md.
"""

from jaxreg.augment.learned._features import feature_extrapolate, feature_interpolate, feature_noise
from jaxreg.augment.learned._gan import ConditionalGAN, GANState
from jaxreg.augment.learned._gan_losses import discriminator_loss, generator_loss
from jaxreg.augment.learned._magnitudes import Magnitudes
from jaxreg.augment.learned._meta import MetaLearner, MetaState
from jaxreg.augment.learned._mix_generated import mix_generated
from jaxreg.augment.learned._neighbors import class_neighbors

__all__ = [
    "ConditionalGAN",
    "GANState",
    "Magnitudes",
    "MetaLearner",
    "MetaState",
    "class_neighbors",
    "discriminator_loss",
    "feature_extrapolate",
    "feature_interpolate",
    "feature_noise",
    "generator_loss",
    "mix_generated",
]
