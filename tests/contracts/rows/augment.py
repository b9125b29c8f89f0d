import functools

import numpy as np

from jaxreg import augment
from tests.contracts.row import Row

image_row = functools.partial(Row, shape=(4, 6, 6, 3))
LABELS = np.array([0, 2, 1, 2])


def fixed(name, knob=None, *bad_knobs, **options):
    def call(key, x, knob):
        return getattr(augment, name)(x, *([] if knob is None else [knob]))

    return image_row(f"augment.{name}", call, knob=knob, bad_knobs=bad_knobs, **options)


def random(name, golden, knob, bad_knobs, call=None, **options):
    call = call or getattr(augment, name)
    return image_row(
        f"augment.{name}", call, knob=knob, bad_knobs=bad_knobs, golden=golden, **options
    )


def mixing(name, golden):
    def call(key, x, alpha):
        return getattr(augment, name)(key, x, LABELS, alpha=alpha, num_classes=3)

    # One example passes to the next device, with its label. Larger images let a box show alpha.
    return random(name, golden, 2.0, (-1,), call, collectives=2, shape=(4, 24, 24, 1))


def affine(key, x, knob):
    return augment.affine(x, [[1, knob, 0], [0, 1, 0.5]])


def resized_crop(key, x, knob):
    return augment.resized_crop(x, 4, box=(0, 1, knob, 5))


def random_crop(key, x, knob):
    return augment.random_crop(key, x, 5, padding=2, fill=knob)


def random_resized_crop(key, x, knob):
    return augment.random_resized_crop(key, x, 4, scale=(knob, 1))


def color_jitter(key, x, knob):
    return augment.color_jitter(key, x, knob, 0.3, 0.3, 0.1)


def random_erasing(key, x, knob):
    return augment.random_erasing(key, x, knob, fill="noise")


def rand_augment(key, x, knob):
    return augment.rand_augment(key, x, magnitude=knob)


def trivial_augment(key, x, knob):
    # rand_augment's row runs the whole list, which is slow to compile.
    return augment.trivial_augment(key, x, operations=["rotate", "contrast"])


def compose(key, x, knob):
    return augment.compose(functools.partial(augment.cutout, size=knob), augment.random_flip)(
        key, x
    )


def random_apply(key, x, knob):
    return augment.random_apply(lambda key, x: augment.invert(x), knob)(key, x)


def sample(key, x, knob):
    corners = np.float32([[[1, 2, 4, 5]]] * 4)
    annotated = augment.Sample(x, x[..., 0] > 0.5, corners, corners[..., :2])
    return augment.random_affine(key, annotated, knob)


def scale_jitter(key, x, knob):
    return augment.scale_jitter(key, x, 4, scale=(0.7, knob))


def random_blur(key, x, knob):
    return augment.random_blur(key, x, (0.3, knob), kernel_size=3)


def spec_augment(key, x, knob):
    return augment.spec_augment(key, x, max_time_share=knob, max_frequency=2)


def random_time_crop(key, x, knob):
    return augment.random_time_crop(key, x, 3, lengths=knob)


ROWS = [
    random("Sample", -4.2631, 30.0, (-1,), sample),
    fixed("rot90"),
    fixed("adjust_gamma", 1.2, 0, -1),
    fixed("gaussian_blur", 0.6, -1),
    random("random_rot90", -7.4447, 0.9, (-0.1, 1.1), shape=(16, 3, 3, 3)),
    random("scale_jitter", -1.9438, 2.0, (0.5,), scale_jitter),
    random("random_blur", -0.3404, 1.5, (-1, 0.2), random_blur),
    random("spec_augment", -5.6056, 0.8, (-0.1, 1.1), spec_augment, shape=(4, 12, 6)),
    random("random_time_shift", 0.2268, 4, (-1, 0.5), shape=(4, 12, 6)),
    random("random_time_crop", 1.4961, 12, (-1, 13), random_time_crop, shape=(4, 12, 6)),
    fixed("flip"),
    fixed("rotate", 20.0, np.inf),
    fixed("translate", 1.5, np.inf),
    fixed("zoom", 1.3, 0, -1),
    fixed("shear", 0.3, 10),
    image_row("augment.affine", affine, knob=0.3, bad_knobs=(np.inf,)),
    image_row("augment.resized_crop", resized_crop, knob=5.5, bad_knobs=(0, 7)),
    fixed("adjust_brightness", 1.2, -1),
    fixed("adjust_contrast", 1.2, -1),
    fixed("adjust_saturation", 1.2, -1),
    fixed("adjust_sharpness", 1.2, -1),
    fixed("adjust_hue", 0.2, -2, 18),
    fixed("grayscale"),
    fixed("invert"),
    fixed("solarize", 0.6, -1, 128),
    fixed("posterize", 4, -1, 9),
    fixed("autocontrast"),
    fixed("equalize", shape=(4, 18, 18, 1)),
    random("random_flip", -4.6799, 0.6, (-0.1, 1.1), shape=(32, 2, 3, 3)),
    random("random_rotate", -4.6952, 30.0, (-1,)),
    random("random_affine", -4.2631, 30.0, (-1,)),
    random("random_crop", 1.1517, 0.5, (np.inf,), random_crop),
    random("random_resized_crop", -0.3484, 0.5, (0, 1.5), random_resized_crop),
    random("color_jitter", -4.5531, 0.3, (-1,), color_jitter),
    random("cutout", -7.8239, 4, (-1, 0.5)),
    random("random_erasing", -5.7051, 0.9, (-0.1, 1.1), random_erasing),
    random("rand_augment", -5.6831, 12, (-1, 31), rand_augment),
    random("trivial_augment", 0.0754, None, (), trivial_augment),
    random("compose", 1.5188, 4, (-1,), compose),
    random("random_apply", -2.6241, 0.6, (-0.1, 1.1), random_apply, shape=(32, 2, 3, 3)),
    mixing("mixup", 2.6975),
    mixing("cutmix", -0.6133),
    mixing("mixup_or_cutmix", 7.1414),
]
