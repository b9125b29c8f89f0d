"""Data augmentation that runs inside the jitted training step.

Images are [batch, height, width, channels], one image, or a batch of clips. A `Sample` holds them
with their masks, boxes and keypoints. A random transform is `f(key, images, ...)` and makes its
own draws for each image. See docs/augmentation.md and docs/learned-augmentation.md.
"""

from jaxreg.augment._affine import affine, rotate, shear, translate, zoom
from jaxreg.augment._blur import gaussian_blur, random_blur
from jaxreg.augment._color import (
    adjust_brightness,
    adjust_contrast,
    adjust_gamma,
    adjust_hue,
    adjust_saturation,
    adjust_sharpness,
    grayscale,
)
from jaxreg.augment._compose import compose, random_apply
from jaxreg.augment._crops import random_crop
from jaxreg.augment._erasing import cutout, random_erasing
from jaxreg.augment._flips import flip, random_flip, random_rot90, rot90
from jaxreg.augment._jitter import color_jitter
from jaxreg.augment._levels import autocontrast, equalize, invert, posterize, solarize
from jaxreg.augment._mixing import cutmix, mixup, mixup_or_cutmix
from jaxreg.augment._policies import rand_augment, trivial_augment
from jaxreg.augment._random_affine import random_affine, random_rotate
from jaxreg.augment._resized_crops import random_resized_crop, resized_crop, scale_jitter
from jaxreg.augment._sample import Sample
from jaxreg.augment._series import random_time_crop, random_time_shift, spec_augment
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
    "Sample",
    "adjust_brightness",
    "adjust_contrast",
    "adjust_gamma",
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
    "gaussian_blur",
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
    "random_blur",
    "random_crop",
    "random_erasing",
    "random_flip",
    "random_resized_crop",
    "random_rot90",
    "random_rotate",
    "random_time_crop",
    "random_time_shift",
    "resized_crop",
    "rot90",
    "rotate",
    "scale_jitter",
    "shear",
    "solarize",
    "spec_augment",
    "translate",
    "trivial_augment",
    "zoom",
]
