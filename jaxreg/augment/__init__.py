"""Data augmentation that runs inside the jitted training step.

Images are [batch, height, width, channels], or one image. A random transform is
`f(key, images, ...)` and makes its own draws for each image. See docs/augmentation.md
and docs/learned-augmentation.md.
"""

from jaxreg.augment._affine import (
    affine,
    random_affine,
    random_rotate,
    rotate,
    shear,
    translate,
    zoom,
)
from jaxreg.augment._color import (
    adjust_brightness,
    adjust_contrast,
    adjust_hue,
    adjust_saturation,
    adjust_sharpness,
    color_jitter,
    grayscale,
)
from jaxreg.augment._compose import compose, random_apply
from jaxreg.augment._crops import random_crop, random_resized_crop, resized_crop
from jaxreg.augment._erasing import cutout, random_erasing
from jaxreg.augment._flips import flip, random_flip
from jaxreg.augment._levels import autocontrast, equalize, invert, posterize, solarize
from jaxreg.augment._mixing import cutmix, mixup, mixup_or_cutmix
from jaxreg.augment._policies import rand_augment, trivial_augment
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
    "adjust_brightness",
    "adjust_contrast",
    "adjust_hue",
    "adjust_saturation",
    "adjust_sharpness",
    "affine",
    "autocontrast",
    "class_neighbors",
    "color_jitter",
    "compose",
    "cutmix",
    "cutout",
    "discriminator_loss",
    "equalize",
    "feature_extrapolate",
    "feature_interpolate",
    "feature_noise",
    "flip",
    "generator_loss",
    "grayscale",
    "invert",
    "mix_generated",
    "mixup",
    "mixup_or_cutmix",
    "posterize",
    "rand_augment",
    "random_affine",
    "random_apply",
    "random_crop",
    "random_erasing",
    "random_flip",
    "random_resized_crop",
    "random_rotate",
    "resized_crop",
    "rotate",
    "shear",
    "solarize",
    "translate",
    "trivial_augment",
    "zoom",
]
