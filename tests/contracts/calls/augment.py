import numpy as np

from jaxreg import augment
from tests.contracts.calls.table import IMAGES, KEY, add, floats, plainly

plainly("augment.", "adjust_brightness adjust_contrast adjust_hue adjust_saturation")
plainly("augment.", "adjust_sharpness autocontrast equalize flip grayscale invert posterize")
plainly("augment.", "rotate solarize zoom cutmix cutout mixup mixup_or_cutmix random_erasing")
plainly("augment.", "random_flip random_resized_crop random_rotate class_neighbors random_crop")
plainly("augment.", "feature_extrapolate feature_interpolate feature_noise")
plainly("augment.", "translate shear", x=0.3, y=0.3)
plainly("augment.", "rand_augment trivial_augment", operations=["rotate"], magnitude=9.0)
add("augment.affine", matrix=floats(2, 3))
add("augment.resized_crop", box=np.float32([0, 1, 4, 5]))
add("augment.color_jitter", brightness=0.3, contrast=0.3, saturation=0.3, hue=0.3)
add("augment.random_affine", max_degrees=0.3, max_translate=0.3, scale=(1, 2), max_shear=0.3)
add("augment.random_apply", use=lambda f: f(KEY, IMAGES), transform=lambda key, x: 1 - x)
add(
    "augment.compose",
    lambda key, images, transform: augment.compose(transform)(key, images),
    transform=augment.random_flip,
)
