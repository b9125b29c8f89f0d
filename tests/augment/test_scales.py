"""Floats that are not from 0 to 1, and other mistakes that can be seen only at run time."""

from functools import partial

import jax
import numpy as np
import pytest

from jaxreg import augment
from tests.augment.common import KEY, assert_within, floats, photos

MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
COLOUR = {
    "posterize": partial(augment.posterize, bits=3),
    "equalize": augment.equalize,
    "jitter": partial(augment.color_jitter, KEY),
    "policy": partial(
        augment.rand_augment, KEY, convention="timm", probability=1, operations=["rotate", "invert"]
    ),
}


@pytest.mark.parametrize("name", COLOUR)
def test_only_the_images_on_another_scale_are_poisoned(name):
    images = floats(photos())
    images[0] *= 255
    images[1] = (images[1] - MEAN) / STD
    images[2, 3, 3], images[3, 3, 3] = 1.3, 2
    poisoned = np.isnan(jax.jit(COLOUR[name])(images))
    assert poisoned[:2].all()
    assert poisoned.any((1, 2, 3)).tolist() == [True, True, False, True]


def test_nan_is_neither_hidden_nor_spread():
    images = floats(photos())
    images[0, 10, 3], images[1] = np.nan, np.nan
    for transform in COLOUR["posterize"], augment.equalize, partial(augment.adjust_gamma, gamma=2):
        np.testing.assert_array_equal(np.isnan(transform(images)), np.isnan(images))


@pytest.mark.parametrize("name", COLOUR)
def test_value_range_says_what_black_and_white_are(name):
    @jax.jit
    def both(images, mean):
        result = COLOUR[name]((images - mean) / STD, value_range=(-mean / STD, (1 - mean) / STD))
        return result * STD + mean, COLOUR[name](images)

    assert_within(*both(floats(photos()), MEAN), 1e-5)


def test_thresholds_and_fills_are_in_the_units_of_value_range():
    images, scale = photos().astype(np.float32), {"value_range": (0, 255)}
    expected = np.where(images > 100, 255 - images, images)
    assert_within(augment.solarize(images, 100.5, **scale), expected, 1e-4)
    moved = augment.rand_augment(KEY, images * 0, operations=["rotate"], fill=124, **scale)
    assert_within(np.unique(moved), [0, 124], 1e-4)


def test_a_fill_for_bytes_poisons_only_the_images_from_0_to_1():
    images = floats(photos()) * np.float32([1, 255, 0, 1])[:, None, None, None]
    result = jax.jit(partial(augment.cutout, KEY, size=4, fill=124))(images)
    assert np.isnan(result).all((1, 2, 3)).tolist() == [True, False, False, True]


def test_bytes_have_no_nan_so_a_bad_amount_blanks_them():
    sample = augment.Sample(photos(), keypoints=np.ones((4, 1, 2)))
    result = jax.jit(augment.zoom)(sample, np.float32([1, -1, 1, 1]))
    np.testing.assert_array_equal(
        result.images, photos() * np.uint8([1, 0, 1, 1])[:, None, None, None]
    )
    assert np.isnan(result.keypoints).all((1, 2)).tolist() == [False, True, False, False]
    assert not jax.jit(lambda fill: augment.cutout(KEY, photos(), 4, fill=fill))(0.5).any()


def test_a_traced_range_in_the_wrong_order_is_poisoned():
    erase = jax.jit(lambda ratio: augment.random_erasing(KEY, floats(photos()), ratio=ratio))
    assert np.isfinite(erase((1.0, 2.0))).all()
    assert np.isnan(erase((2.0, 1.0))).all()


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_a_gpu_does_not_store_the_low_bits_of_a_float(dtype):
    """NVIDIA's assembler takes such a store for a conversion, and every pixel comes out white."""
    brighten = jax.jit(lambda images: augment.adjust_brightness(images, 1.3))
    traced = brighten.trace(np.zeros((2, 4, 4, 3), dtype))
    assert "bitcast" in traced.lower(lowering_platforms=("cpu",)).as_text()
    assert "bitcast" not in traced.lower(lowering_platforms=("cuda",)).as_text()
