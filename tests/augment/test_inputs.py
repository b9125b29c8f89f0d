"""Misread images and bad arguments get an error that names the cause."""

from functools import partial

import jax
import numpy as np
import pytest
from PIL import Image

from jaxreg import augment as a
from tests.augment.common import KEY, photos

BYTES, FLOATS = np.zeros((2, 8, 8, 3), np.uint8), np.zeros((2, 8, 8, 3), np.float32)
LABELS = np.arange(2)
ANY_CHANNELS = [
    a.flip,
    partial(a.rotate, degrees=1),
    partial(a.translate, x=1),
    partial(a.zoom, factor=1),
    partial(a.shear, x=1),
    partial(a.affine, matrix=np.eye(2, 3)),
    partial(a.resized_crop, size=2),
    partial(a.cutout, KEY, size=2),
    partial(a.random_crop, KEY, size=2),
    partial(a.gaussian_blur, sigma=0.3),
    a.rot90,
    *(
        partial(f, KEY)
        for f in (
            a.random_flip,
            a.random_blur,
            a.random_rot90,
            a.scale_jitter,
            a.random_resized_crop,
            a.random_rotate,
            a.random_affine,
            a.random_erasing,
        )
    ),
    *(partial(f, KEY, labels=LABELS, num_classes=2) for f in (a.cutmix, a.mixup_or_cutmix)),
]
COLOR = [
    *(
        partial(f, factor=1)
        for f in (a.adjust_brightness, a.adjust_contrast, a.adjust_saturation, a.adjust_sharpness)
    ),
    partial(a.adjust_hue, shift=0),
    partial(a.adjust_gamma, gamma=1),
    partial(a.posterize, bits=1),
    partial(a.solarize, threshold=1),
    *(a.autocontrast, a.equalize, a.invert, a.grayscale),
    *(partial(f, KEY) for f in (a.color_jitter, a.rand_augment, a.trivial_augment)),
]


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ((2, 3, 8, 9), "channels-first"),
        ((2, 1, 28, 28), "channels-first"),
        ((3, 32, 32), "channels-first"),
        ((2, 28, 28), "no channel axis"),
        ((2, 48, 64), "no channel axis"),
        ((8, 8), "channel axis"),
        ((2, 2, 2, 8, 8, 3), "axes that share"),
        ((2, 3, 4, 32, 32), "channels-first"),
        ((0, 2**16, 2**16, 3), "tiles"),
        ((2, 0, 8, 3), "at least one pixel"),
    ],
)
def test_every_transform_refuses_a_misread_shape(shape, message):
    for transform in ANY_CHANNELS + COLOR:
        with pytest.raises(ValueError, match=message):
            transform(np.zeros(shape, np.float32))


@pytest.mark.parametrize(
    ("images", "error", "message"),
    [
        (BYTES.astype(np.int32), TypeError, "uint8"),
        (FLOATS + 200, ValueError, "Divide by 255"),
        (FLOATS - 1, ValueError, "normalize only after"),
    ],
)
def test_every_colour_operation_refuses_what_is_not_a_photo(images, error, message):
    for transform in COLOR:
        with pytest.raises(error, match=message):
            transform(images)


RGBA, BOXES = np.zeros((2, 8, 8, 4), np.uint8), np.float32([[[1, 1, 4, 4]]] * 2)
SERIES = FLOATS[..., 0]
REFUSED = {
    "for hue.*alpha channel": lambda: a.adjust_hue(RGBA, 0.1),
    "for saturation and hue": lambda: a.color_jitter(KEY, RGBA),
    "for saturation, on": lambda: a.rand_augment(KEY, RGBA),
    "value_range must be .*black lower": lambda: a.invert(FLOATS, value_range=(1, 0)),
    "within value_range": lambda: a.invert(BYTES + 200, value_range=(0, 15)),
    "fill must be from 0 to 1.*124": lambda: a.rotate(FLOATS + 0.5, 10, fill=124),
    "fill must be between": lambda: a.trivial_augment(KEY, FLOATS, fill=124),
    "room to move": lambda: a.random_crop(KEY, BYTES),
    "size must leave": lambda: a.random_crop(KEY, BYTES, 8),
    "size must give": lambda: a.resized_crop(BYTES, 2**16),
    "size must give images": lambda: a.affine(BYTES, np.eye(2, 3), size=(1, 2**22)),
    "padding must give": lambda: a.random_crop(KEY, BYTES, padding=2**22),
    "max_shear must be a slope": lambda: a.random_affine(KEY, BYTES, max_shear=10),
    "y must be a slope": lambda: a.shear(BYTES, y=-5),
    "only one of them": lambda: a.random_affine(KEY, BYTES, max_shear=0.1, shear_degrees=5),
    "must be square": lambda: a.random_rot90(KEY, BYTES[:, 1:]),
    "kernel_size must be odd": lambda: a.gaussian_blur(BYTES, 1, kernel_size=4),
    "at most 8,193": lambda: a.gaussian_blur(BYTES, 1e6),
    r"masks must have shape \(2, 8, 8\)": lambda: a.flip(a.Sample(BYTES, BYTES[:, 1:])),
    "int8 masks can hold": lambda: a.flip(a.Sample(BYTES, BYTES.astype(np.int8))),
    r"boxes must have shape \(2, n, 4\)": lambda: a.flip(a.Sample(BYTES, boxes=BOXES[0])),
    "width, height": lambda: a.flip(a.Sample(BYTES, boxes=BOXES[..., ::-1])),
    "boxes_valid must": lambda: a.flip(a.Sample(BYTES, boxes=BOXES, boxes_valid=[True])),
    "index below 1": lambda: a.flip(
        a.Sample(BYTES, None, None, BOXES[..., :2], flip_pairs=[(0, 1)])
    ),
    "mixup has no meaning for a Sample's masks": lambda: a.mixup(
        KEY, a.Sample(BYTES, BYTES), BOXES
    ),
    "cutmix has no meaning.*boxes": lambda: a.cutmix(
        KEY, a.Sample(BYTES, boxes=BOXES), BOXES[:, 0]
    ),
    "labels must be given": lambda: a.cutmix(KEY, BYTES),
    "sample.replace": lambda: a.compose(lambda s: s.images)(KEY, a.Sample(BYTES)),
    "Pass waveforms": lambda: a.spec_augment(KEY, SERIES[0]),
    "size must be below": lambda: a.random_time_crop(KEY, SERIES, 8),
    "max_shift must be a whole": lambda: a.random_time_shift(KEY, SERIES, 0.1),
    "key must be a PRNG key": lambda: a.random_flip(FLOATS, KEY),
    "look like labels": lambda: a.rotate(BYTES.astype(np.int32), 10),
    "interpolation must be one of": lambda: a.rotate(BYTES, 10, interpolation="cubic"),
    "degrees must be a number, or one for each image": lambda: a.rotate(BYTES, [1, 2, 3]),
    "fill must be a whole number.*0.5": lambda: a.rotate(BYTES, 10, fill=0.5),
    "fill must be a whole number.*-1": lambda: a.cutout(KEY, BYTES, 2, fill=-1),
    "fill must be in .*nan": lambda: a.rotate(FLOATS, 10, fill=np.nan),
    "one for each of the 3 channels": lambda: a.rotate(BYTES, 10, fill=(1, 2)),
    "'reflect', got 'wrap'": lambda: a.rotate(BYTES, 10, fill="wrap"),
    "'noise', got 'edge'": lambda: a.cutout(KEY, BYTES, 2, fill="edge"),
    "matrix must be invertible": lambda: a.affine(BYTES, [[1, 2, 0], [2, 4, 0]]),
    r"matrix must be an array of shape \(2, 3\)": lambda: a.affine(BYTES, np.eye(3)),
    "size must fit.*padding=3": lambda: a.random_crop(KEY, np.zeros((3, 5, 3)), 8),
    "size must be an integer": lambda: a.random_crop(KEY, BYTES, 0.5),
    "size must be one number or": lambda: a.random_crop(KEY, BYTES, (4, 4, 3)),
    "size must be in pixels": lambda: a.cutout(KEY, BYTES, 0.25),
    "scale must be a pair": lambda: a.random_resized_crop(KEY, BYTES, scale=0.5),
    "ratio must be .*in that order": lambda: a.random_erasing(KEY, BYTES, ratio=(2, 1)),
    "direction must be one of": lambda: a.random_flip(KEY, BYTES, direction="up"),
    "mid-grey is 128": lambda: a.solarize(BYTES, 0.5),
    "bits must be a whole number": lambda: a.posterize(BYTES, 0.5),
    r"hue must be in \[0, 0.5\]": lambda: a.color_jitter(KEY, BYTES, hue=18),
    r"magnitude must be in \[0, 10\]": lambda: a.rand_augment(KEY, BYTES, 2, 15, convention="timm"),
    "operations must be a list": lambda: a.rand_augment(KEY, BYTES, operations="rotate"),
    "one of .*got 'invert'": lambda: a.trivial_augment(KEY, BYTES, operations=["invert"]),
    "num_classes must be given": lambda: a.mixup(KEY, BYTES, LABELS),
    r"labels must be in \[0, 1\], got 2": lambda: a.mixup(KEY, BYTES, [0, 2], num_classes=2),
    "each of 2 examples": lambda: a.mixup(KEY, BYTES, [0, 1, 1], num_classes=2),
    "labels.ravel": lambda: a.mixup(KEY, BYTES, LABELS[:, None], num_classes=2),
    "regression targets": lambda: a.mixup(KEY, BYTES, LABELS * 1.0, num_classes=2),
    "num_classes must match": lambda: a.mixup(KEY, BYTES, np.eye(2), num_classes=3),
    "in a Sample": lambda: a.cutmix(KEY, BYTES, FLOATS),
    "must be a batch": lambda: a.cutmix(KEY, BYTES[0], np.eye(8)),
    "its own argument": lambda: a.compose([a.random_flip]),
    "images alone": lambda: a.compose(lambda key, x: (x, x))(KEY, BYTES),
    "keep the shape and dtype": lambda: a.random_apply(lambda key, x: x / 255)(KEY, BYTES),
}


@pytest.mark.parametrize("message", REFUSED)
def test_bad_arguments(message):
    with pytest.raises((TypeError, ValueError), match=message):
        REFUSED[message]()


@pytest.mark.slow
def test_pillow_images_and_empty_batches_are_accepted():
    assert (a.invert(Image.fromarray(photos()[0])) == 255 - photos()[0]).all()
    for transform in ANY_CHANNELS[:-2] + COLOR:
        assert jax.eval_shape(transform, BYTES[:0]).shape[0] == 0


@pytest.mark.slow
def test_bytes_keep_their_dtype_under_strict_promotion():
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        for transform in ANY_CHANNELS[:-1] + COLOR:
            assert jax.tree.leaves(jax.eval_shape(transform, BYTES))[0].dtype == np.uint8


def test_images_paired_with_their_masks_are_pointed_to_sample():
    for pair in (BYTES, BYTES[..., 0]), {"image": BYTES, "mask": BYTES[..., 0]}:
        with pytest.raises(TypeError, match=r"pass augment\.Sample\(images, masks"):
            a.flip(pair)
        with pytest.raises(TypeError, match=r"pass augment\.Sample\(images, masks"):
            a.compose(a.random_flip)(KEY, pair)
