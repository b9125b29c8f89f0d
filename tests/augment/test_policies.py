"""Each policy's outputs are matched against Pillow, at the amounts that its source publishes."""

import jax
import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps
from scipy import stats

from jaxreg import augment
from tests.augment.common import (
    HEIGHT,
    KEY,
    WIDTH,
    assert_same_law,
    assert_share,
    assert_within,
    floats,
    photos,
    ramps,
)


def outcomes(degrees, slope, x, y, change, bits, threshold, fill=0):
    """The ways each operation can change a PIL image."""
    color = (fill,) * 3

    def moved(*matrix):
        return lambda im: im.transform(im.size, Image.Transform.AFFINE, matrix, fillcolor=color)

    def enhanced(kind):
        return [lambda im, s=s: kind(im).enhance(1 + s * change) for s in (1, -1)]

    return [
        [lambda im, s=s: im.rotate(s * degrees, fillcolor=color) for s in (1, -1)],
        [moved(1, s * slope, 0, 0, 1, 0) for s in (1, -1)],
        [moved(1, 0, 0, s * slope, 1, 0) for s in (1, -1)],
        [moved(1, 0, s * x, 0, 1, 0) for s in (1, -1)],
        [moved(1, 0, 0, 0, 1, s * y) for s in (1, -1)],
        enhanced(ImageEnhance.Brightness),
        enhanced(ImageEnhance.Contrast),
        enhanced(ImageEnhance.Color),
        enhanced(ImageEnhance.Sharpness),
        [lambda im: ImageOps.posterize(im, bits)],
        [lambda im: ImageOps.solarize(im, threshold)],
        [ImageOps.autocontrast],
        [ImageOps.equalize],
    ]


def picture():
    return (photos()[0] * 0.6 + photos()[3] * 0.3 + 10).astype(np.uint8)


def copies(count):
    return np.tile(picture(), (count, 1, 1, 1))


def assert_drawn_from(results, operations, probability=1.0):
    weighted = [(f, probability / len(operations) / len(ways)) for ways in operations for f in ways]
    if probability < 1:
        weighted.append((lambda im: im, 1 - probability))
    candidates = np.stack([f(Image.fromarray(picture())) for f, _ in weighted]).astype(np.int16)
    errors = np.abs(np.asarray(results)[:, None] - candidates).max((2, 3, 4))
    assert errors.min(1).max() <= 1
    counts = np.bincount(errors.argmin(1), minlength=len(weighted))
    assert stats.chisquare(counts, [len(results) * p for _, p in weighted]).pvalue > 1e-3


@pytest.mark.parametrize(
    ("magnitude", "amounts"),
    [(9, (9, 0.09, 3, 2, 0.27, 7, 178.5)), (26, (26, 0.26, 10, 7, 0.78, 5, 34))],
)
def test_torchvision_convention(magnitude, amounts):
    results = augment.rand_augment(KEY, copies(600), 1, magnitude)
    assert_drawn_from(results, [*outcomes(*amounts), [lambda im: im]])


def test_timm_convention():
    results = augment.rand_augment(KEY, copies(900), 1, convention="timm", interpolation="nearest")
    more = [[ImageOps.invert], [lambda im: im.point(lambda v: v + 99 if v < 128 else v)]]
    amounts = 27, 0.27, 0.405 * WIDTH, 0.405 * HEIGHT, 0.81, 1, 26
    assert_drawn_from(results, outcomes(*amounts, fill=128) + more, probability=0.5)


@pytest.mark.slow
def test_floats_get_what_bytes_get():
    options = {"num_ops": 1, "convention": "timm", "probability": 1.0}
    expected = augment.rand_augment(KEY, copies(120), **options)
    assert_within(augment.rand_augment(KEY, floats(copies(120)), **options) * 255, expected, 1)


def test_timm_noise_on_the_magnitude_is_normal_and_clipped():
    options = {"convention": "timm", "probability": 1.0, "operations": ["rotate"]}
    read = augment.rand_augment(KEY, ramps(3000, 7, 9), 1, 9, magnitude_std=0.8, **options)
    x, y = np.asarray(read)[:, 3, 5].T
    expected = 3 * np.random.default_rng(0).normal(9, 0.8, 3000).clip(0, 10)
    assert_same_law(np.abs(np.degrees(np.arctan2(y, x))).round(2), expected.round(2))


def test_operations_are_drawn_independently_and_with_replacement():
    images = np.zeros((3000, 1, 1, 1), np.uint8)
    options = {"convention": "timm", "probability": 0.2, "operations": ["invert"]}
    assert_share(augment.rand_augment(KEY, images, 3, **options) == 255, 3 * 0.2 * 0.64 + 0.2**3)
    assert not augment.rand_augment(KEY, images, 0, **options).any()


def test_trivial_augment_draws_from_the_wide_ranges():
    image = Image.fromarray(picture())
    by_strength = [
        outcomes(
            4.5 * m,
            0.033 * m,
            32 * m // 30,
            32 * m // 30,
            0.033 * m,
            round(8 - m / 5),
            255 - 8.5 * m,
        )
        for m in range(31)
    ]
    candidates = np.stack(
        [f(image) for operations in by_strength for ways in operations for f in ways]
    )
    candidates = candidates.astype(np.int16)
    strengths = []
    for result in np.asarray(augment.trivial_augment(KEY, copies(200))):
        # Pillow's fixed-point coordinates move an odd pixel.
        wrong = (np.abs(result - candidates) > 1).mean((1, 2, 3)).reshape(31, -1).min(1)
        assert wrong.min() < 0.04
        if (wrong == wrong.min()).sum() == 1:
            strengths.append(wrong.argmin())
    assert stats.kstest(strengths, stats.uniform(0, 31).cdf).pvalue > 1e-3


def test_one_cpu_device_loops_over_the_images_with_the_same_result(monkeypatch):
    images = copies(600)
    together = augment.rand_augment(KEY, images, 1, 9)
    monkeypatch.setattr(jax, "device_count", lambda: 1)
    # Another batch size is traced afresh.
    looped = jax.jit(lambda x: augment.rand_augment(KEY, x, 1, 9))
    assert_within(looped(images[:99]), together[:99], 1)

    def loops(platform):
        text = looped.trace(images[:99]).lower(lowering_platforms=(platform,)).as_text()
        return f"tensor<1x{HEIGHT}x{WIDTH}x3xui8>" in text

    assert loops("cpu")
    assert not loops("tpu")
