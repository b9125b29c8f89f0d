import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage

from jaxreg import augment
from tests.augment.common import (
    KEY,
    assert_uncorrelated,
    assert_uniform,
    assert_within,
    floats,
    photos,
    ramps,
    with_pillow,
)

SCIPY_MODES = {
    0.25: "grid-constant",
    "edge": "nearest",
    "reflect": "mirror",
    "symmetric": "reflect",
}


def with_scipy(images, matrix, order=1, fill=0.25, size=None):
    """SciPy maps the output's (row, column) to the input's, from the corner."""
    size = size or images.shape[1:3]
    backward = np.linalg.inv(np.vstack([matrix, [0, 0, 1]]))
    linear, shift = backward[1::-1, 1::-1], backward[1::-1, 2]
    offset = shift + (np.array(images.shape[1:3]) - 1) / 2 - linear @ (np.array(size) - 1) / 2
    options = {"order": order, "mode": SCIPY_MODES[fill], "cval": 0.25}
    planes = np.moveaxis(images.astype(np.float64), -1, 1)
    moved = [
        [ndimage.affine_transform(p, linear, offset, size, **options) for p in x] for x in planes
    ]
    return np.moveaxis(moved, 1, -1)


@pytest.mark.parametrize("fill", SCIPY_MODES)
@pytest.mark.parametrize(("interpolation", "order"), [("nearest", 0), ("bilinear", 1)])
@given(seed=st.integers(0, 1000))
def test_affine_matches_scipy(fill, interpolation, order, seed):
    matrix = np.eye(2, 3) + np.random.default_rng(seed).uniform(-1, 1, (2, 3)) * [0.4, 0.4, 30]
    images = floats(photos())
    result = augment.affine(images, matrix, interpolation=interpolation, fill=fill)
    wrong = np.abs(result - with_scipy(images, matrix, order, fill)) > 1e-4
    # A point within rounding of the middle of two pixels may take either as its nearest.
    assert wrong.mean() <= (0.002 if order == 0 else 0)


@pytest.mark.parametrize(
    ("name", "amounts", "matrix"),
    [
        ("rotate", [30], [[0.75**0.5, 0.5, 0], [-0.5, 0.75**0.5, 0]]),
        ("rotate", [-240], [[-0.5, 0.75**0.5, 0], [-(0.75**0.5), -0.5, 0]]),
        ("translate", [2.5, -4.0], [[1, 0, 2.5], [0, 1, -4]]),
        ("translate", [1e9, -1e12], [[1, 0, 100], [0, 1, 100]]),
        ("zoom", [0.6], [[0.6, 0, 0], [0, 0.6, 0]]),
        ("shear", [0.3, -0.5], [[1, 0.3, 0], [-0.5, 0.85, 0]]),
    ],
)
def test_named_maps_match_scipy(name, amounts, matrix):
    images = floats(photos())
    result = getattr(augment, name)(images, *amounts, fill=0.25)
    assert_within(result, with_scipy(images, matrix), 1e-4)


@pytest.mark.parametrize("shape", [(2, 1, 5, 2), (2, 5, 1, 7)])
def test_thin_images_and_another_output_size(shape):
    images, matrix = np.random.default_rng(0).random(shape, np.float32), [[1, 0.2, 0.3], [0, 2, 0]]
    result = augment.affine(images, matrix, size=(4, 6), fill=0.25)
    assert_within(result, with_scipy(images, matrix, size=(4, 6)), 1e-5)


def keys_cubic(distance):
    d = np.abs(distance)
    return np.select(
        [d < 1, d < 2], [1.5 * d**3 - 2.5 * d**2 + 1, -(d**3) / 2 + 2.5 * d**2 - 4 * d + 2]
    )


@pytest.mark.parametrize("fill", [200, "symmetric"])
def test_bicubic_warps_follow_keys_and_saturate(fill):
    image, options = (
        photos()[3],
        {"mode": fill} if fill == "symmetric" else {"constant_values": fill},
    )
    padded = np.pad(image, ((20, 20), (20, 20), (0, 0)), **options)
    x, y = np.moveaxis(ramps(1, 20, 27)[0] @ np.linalg.inv([[0.9, 0.3], [-0.2, 1.1]]).T, -1, 0)
    down, across = (
        keys_cubic(at[..., None] + (n - 1) / 2 - np.arange(n)) for at, n in ((y, 60), (x, 67))
    )
    expected = np.einsum("yxi,yxj,ijc->yxc", down, across, padded, optimize=True)
    assert expected.max() > 256
    result = augment.affine(
        image, [[0.9, 0.3, 0], [-0.2, 1.1, 0]], interpolation="bicubic", fill=fill
    )
    assert_within(result, expected.clip(0, 255), 0.51)


def test_rotation_of_bytes_matches_pillow():
    nearest = augment.rotate(photos(), 33, interpolation="nearest", fill=(1, 2, 3))
    assert (nearest == with_pillow(lambda x: x.rotate(33, fillcolor=(1, 2, 3)), photos())).all()
    smooth = with_pillow(lambda x: x.rotate(10, Image.Resampling.BILINEAR), photos())
    assert_within(augment.rotate(photos(), 10)[:, 4:-4, 4:-4], smooth[:, 4:-4, 4:-4], 1)


def test_bytes_are_rounded_and_each_channel_has_its_fill():
    result = augment.translate(np.uint8([[[255, 10, 0]]]), 0.25, fill=(0, 13, 255))
    assert result.tolist() == [[[191, 11, 64]]]


@pytest.mark.parametrize("interpolation", ["nearest", "bilinear"])
def test_quarter_turns_are_exact(interpolation):
    images = np.random.default_rng(0).normal(size=(6, 32, 32, 5)).astype(np.float32)
    turns = [0, 1, 2, 3, -1, 8]
    result = augment.rotate(images, [90 * n for n in turns], interpolation=interpolation)
    np.testing.assert_array_equal(
        result, [np.rot90(x, n) for x, n in zip(images, turns, strict=True)]
    )


def test_float64_is_sampled_in_float64():
    images, matrix = photos() / 255, [[0.9, 0.2, 0.3], [0.1, 1.1, -2]]
    with jax.enable_x64():
        assert_within(augment.affine(images, matrix, fill=0.25), with_scipy(images, matrix), 1e-12)


@pytest.mark.parametrize(("degrees", "ends"), [(40, (-40, 40)), ((10, 70), (10, 70))])
def test_random_rotate_draws_a_uniform_angle_for_each_image(degrees, ends):
    x, y = np.asarray(augment.random_rotate(KEY, ramps(2000, 7, 9), degrees))[:, 3, 5].T
    assert_uniform(np.degrees(np.arctan2(y, x)), *ends)


def test_a_shear_in_degrees_is_uniform_in_its_angle():
    def read(degrees):
        return np.asarray(augment.random_affine(KEY, ramps(2000, 11, 13), shear_degrees=degrees))

    assert_uniform(np.degrees(np.arctan(-read((-10, 60))[:, 6, 6, 0])), -10, 60)
    assert_uniform(np.degrees(np.arctan(-read((0, 0, 5, 50))[:, 5, 7, 1])), 5, 50)


def test_random_affine_draws_each_part_uniformly_and_independently():
    options = {"max_translate": (0.1, 0.05), "scale": (0.9, 1.3), "max_shear": (0.2, 0)}
    read = np.asarray(augment.random_affine(KEY, ramps(2000, 11, 13), 20, **options))
    centre = read[:, 5, 6]
    forward = np.linalg.inv(np.stack([read[:, 5, 7] - centre, read[:, 6, 6] - centre], -1))
    x, y = -np.einsum("nij,nj->in", forward, centre)
    scale = np.sqrt(np.linalg.det(forward))
    degrees = np.degrees(np.arctan2(-forward[:, 1, 0], forward[:, 0, 0]))
    slope = (forward[:, :, 0] * forward[:, :, 1]).sum(1) / scale**2
    for samples, limit in ((x, 1.3), (y, 0.55), (scale - 1.1, 0.2), (degrees, 20), (slope, 0.2)):
        assert_uniform(samples, -limit, limit)
    assert_uncorrelated(x, y, scale, degrees, slope)


def test_random_affine_is_mild_by_default_and_the_identity_at_zero():
    named = augment.random_affine(KEY, photos(), 15, max_translate=0.1, scale=(0.9, 1.1))
    np.testing.assert_array_equal(augment.random_affine(KEY, photos()), named)
    np.testing.assert_array_equal(augment.random_affine(KEY, photos(), 0), photos())
