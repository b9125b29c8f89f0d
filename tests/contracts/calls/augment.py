import numpy as np

from jaxreg import augment
from tests.contracts.calls.table import IMAGES, KEY, add, floats, plainly

plainly("augment.", "adjust_brightness adjust_contrast adjust_hue adjust_saturation")
plainly("augment.", "adjust_sharpness autocontrast equalize flip grayscale invert posterize")
plainly("augment.", "rotate solarize zoom cutout random_erasing")
plainly("augment.", "mixup cutmix mixup_or_cutmix", mask=np.ones(1, bool))
plainly("augment.", "random_flip random_resized_crop random_rotate class_neighbors")
plainly("augment.", "rot90 random_rot90 scale_jitter")
add("augment.random_crop", padding=1, fill=0.5)
add("augment.adjust_gamma", gamma=0.3)
add("augment.gaussian_blur", sigma=0.3, kernel_size=3)
add("augment.random_blur", sigma=0.3)
plainly(
    "augment.", "spec_augment random_time_crop random_time_shift", x=floats(4, 6, 3), max_shift=2.0
)
plainly("augment.", "feature_extrapolate feature_interpolate feature_noise")
plainly("augment.", "translate shear", x=0.3, y=0.3)
plainly("augment.", "rand_augment trivial_augment", operations=["rotate"], magnitude=9.0)
add("augment.affine", matrix=floats(2, 3))
add("augment.resized_crop", box=np.float32([0, 1, 4, 5]))
add("augment.color_jitter", brightness=0.3, contrast=0.3, saturation=0.3, hue=0.3)
add("augment.random_affine", max_degrees=0.3, max_translate=0.3, scale=(1, 2), max_shear=0.3)
add("augment.random_apply", use=lambda f: f(KEY, IMAGES), transform=lambda key, x: 1 - x)
add(
    "augment.Sample",
    use=augment.flip,
    masks=np.zeros((4, 6, 6), np.int32),
    boxes=np.sort(floats(4, 2, 4)),
    keypoints=floats(4, 2, 2),
    ignore_index=np.int32(-1),  # As a plain int, it would be expected to refuse negative ones.
)
add(
    "augment.compose",
    lambda key, images, transform: augment.compose(transform)(key, images),
    transform=augment.random_flip,
)
