import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.colors import hsv_to_rgb, rgb_to_hsv
from PIL import ImageEnhance, ImageOps

from jaxreg import augment
from tests.augment.common import (
    KEY,
    assert_uncorrelated,
    assert_uniform,
    assert_within,
    floats,
    photos,
    with_pillow,
)

ENHANCERS = {
    augment.adjust_brightness: ImageEnhance.Brightness,
    augment.adjust_contrast: ImageEnhance.Contrast,
    augment.adjust_saturation: ImageEnhance.Color,
    augment.adjust_sharpness: ImageEnhance.Sharpness,
}


@pytest.mark.parametrize("adjust", ENHANCERS)
@given(factor=st.floats(0, 4), channels=st.sampled_from([1, 3]))
def test_blends_match_pillow(adjust, factor, channels):
    images = photos()[..., :channels]
    expected = with_pillow(lambda x: ENHANCERS[adjust](x).enhance(factor), images)
    assert adjust(images, factor).dtype == np.uint8
    assert_within(adjust(images, factor), expected, 1)


@pytest.mark.parametrize("adjust", ENHANCERS)
def test_floats_follow_pillow_with_a_factor_for_each_image(adjust):
    factors = [0.0, 0.4, 1.0, 1.9]
    expected = [
        with_pillow(lambda x, f=f: ENHANCERS[adjust](x).enhance(f), [image])[0]
        for image, f in zip(photos(), factors, strict=True)
    ]
    result = adjust(floats(photos()), factors)
    # Pillow rounds its base, by up to 0.5, and then truncates.
    assert_within(result * 255, expected, 1.5)
    np.testing.assert_array_equal(result[2], floats(photos())[2])


@given(shift=st.floats(-1, 1))
def test_hue_matches_a_round_trip_through_hsv(shift):
    hsv = rgb_to_hsv(photos() / 255)
    hsv[..., 0] = (hsv[..., 0] + shift) % 1
    assert_within(augment.adjust_hue(floats(photos()), shift), hsv_to_rgb(hsv), 1e-5)
    assert_within(augment.adjust_hue(photos(), shift), 255 * hsv_to_rgb(hsv), 0.501)


def test_no_hue_shift_and_one_channel_change_nothing():
    for images in (photos(), floats(photos())):
        assert_within(augment.adjust_hue(images, 0.0), images, 1e-6)
    grey = photos()[..., :1]
    np.testing.assert_array_equal(augment.adjust_hue(grey, 0.3), grey)
    np.testing.assert_array_equal(augment.color_jitter(KEY, grey, saturation=0.9, hue=0.5), grey)


@pytest.mark.parametrize(
    ("ours", "pillow", "levels"),
    [
        (augment.invert, ImageOps.invert, 0),
        (augment.equalize, ImageOps.equalize, 0),
        (augment.autocontrast, ImageOps.autocontrast, 1),
        (augment.grayscale, lambda x: x.convert("L").convert("RGB"), 0),
        (lambda x: augment.posterize(x, 3), lambda x: ImageOps.posterize(x, 3), 0),
        (
            lambda x: augment.solarize(x, 100 if x.dtype == np.uint8 else 99.5 / 255),
            lambda x: ImageOps.solarize(x, 100),
            0,
        ),
    ],
    ids=["invert", "equalize", "autocontrast", "grayscale", "posterize", "solarize"],
)
def test_level_operations_match_pillow(ours, pillow, levels):
    images = photos().copy()
    images[0, ..., 1] = 77
    expected = with_pillow(pillow, images)
    assert ours(images).dtype == np.uint8
    assert_within(ours(images), expected, levels)
    assert_within(np.round(ours(floats(images)) * 255), expected, levels)


def test_neutral_levels_keep_floats_exactly():
    images = floats(photos()) * np.float32(0.999)
    np.testing.assert_array_equal(augment.posterize(images, 8), images)
    np.testing.assert_array_equal(augment.solarize(images, 1.0), images)
    assert not augment.posterize(images, 0).any()


def test_gamma():
    expected = (1.1 * (photos() / 255) ** np.reshape([0.5, 1, 2, 3], (4, 1, 1, 1))).clip(0, 1)
    assert_within(augment.adjust_gamma(photos(), [0.5, 1, 2, 3], 1.1), 255 * expected, 0.501)


def test_many_bands_of_16_bits():
    images = np.random.default_rng(0).integers(0, 2**16, (2, 9, 11, 13), np.uint16)
    mean = images.mean((1, 2, 3), keepdims=True)
    for result, expected in (
        (augment.adjust_brightness(images, 1.3), 1.3 * images),
        (augment.adjust_contrast(images, 1.3), mean + 1.3 * (images - mean)),
        (augment.color_jitter(KEY, images, (0.5, 0.5), (1, 1)), images / 2),
        (augment.posterize(images, 1), (images >= 127.5 * 257) * 128 * 257),
    ):
        assert result.dtype == np.uint16
        assert_within(result, expected.clip(0, 65535), 0.52)
    twelve_bits = augment.adjust_brightness(images >> 4, 2, value_range=(0, 4095))
    assert_within(twelve_bits, (2 * (images >> 4)).clip(0, 4095), 0)


def test_jitter_takes_ranges():
    pixels = np.tile(np.float32([0.4, 0.3, 0.3]), (2000, 1, 1, 1))
    hsv = rgb_to_hsv(np.asarray(augment.color_jitter(KEY, pixels, (0.2, 0.7), hue=(0.1, 0.3))))
    assert_uniform(hsv[:, 0, 0, 2] / 0.4, 0.2, 0.7)
    assert_uniform(hsv[:, 0, 0, 0], 0.1, 0.3)


def test_half_precision_sums_do_not_overflow():
    images = jnp.full((300, 300, 1), 0.875, jnp.float16)
    assert (augment.adjust_contrast(images, 0.5) == images).all()


def test_jitter_draws_each_amount_uniformly_and_independently():
    pixels = np.float32([[[0.4, 0.3, 0.35], [0.3, 0.3, 0.3], [0.36, 0.36, 0.36]]])
    images, luma = np.tile(pixels, (3000, 1, 1, 1)), np.array([0.299, 0.587, 0.114])

    def jitter(**strength):
        zeros = dict.fromkeys(("brightness", "contrast", "saturation", "hue"), 0.0)
        return np.asarray(augment.color_jitter(KEY, images, **zeros | strength))[:, 0]

    brightness = jitter(brightness=1.2)[:, 1, 0] / 0.3
    contrast = np.diff(jitter(contrast=0.5)[:, 1:, 0])[:, 0] / 0.06
    saturation = np.ptp(jitter(saturation=0.3)[:, 0], axis=1) / 0.1
    hue = (rgb_to_hsv(jitter(hue=0.2)[:, 0])[:, 0] - 11 / 12 + 0.5) % 1 - 0.5
    assert_uniform(brightness, 0, 2.2)
    assert_uniform(contrast, 0.5, 1.5)
    assert_uniform(saturation, 0.7, 1.3)
    assert_uniform(hue, -0.2, 0.2)
    assert_uncorrelated(brightness, contrast, saturation, hue)
    assert_within(jitter(saturation=0.3)[:, 0] @ luma, pixels[0, 0] @ luma, 1e-4)


def test_jitter_treats_bytes_as_floats_and_has_a_neutral_value():
    expected = augment.color_jitter(KEY, floats(photos()), 0.4, 0.4, 0.4) * 255
    assert_within(augment.color_jitter(KEY, photos()), expected, 0.501)
    np.testing.assert_array_equal(augment.color_jitter(KEY, photos(), 0.0, 0.0, 0.0), photos())
