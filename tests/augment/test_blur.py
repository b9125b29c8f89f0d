import jax
import numpy as np
import pytest
from scipy import ndimage

from jaxreg import augment
from tests.augment.common import KEY, assert_share, assert_uniform, assert_within, floats, photos


def with_scipy(image, sigma, radius=None):
    radius = int(np.ceil(3 * sigma)) if radius is None else radius
    return ndimage.gaussian_filter(
        np.float64(image), sigma, mode="mirror", radius=radius, axes=(0, 1)
    )


def test_each_image_has_its_own_deviation_whether_traced_or_not():
    sigmas, images = np.float32([0, 0.4, 1.1, 2]), floats(photos())
    expected = [with_scipy(*pair) for pair in zip(images, sigmas, strict=True)]
    result = augment.gaussian_blur(images, sigmas)
    assert_within(result, expected, 1e-6)
    np.testing.assert_array_equal(result[0], images[0])
    traced = jax.jit(augment.gaussian_blur)
    assert_within(traced(images, sigmas), expected, 1e-6)
    assert np.isnan(traced(images, 2 * sigmas)).all((1, 2, 3)).tolist() == [0, 0, 0, 1]


@pytest.mark.parametrize(("dtype", "kernel_size"), [(np.uint8, 3), (np.uint16, 41)])
def test_any_bands_and_a_kernel_of_any_width(dtype, kernel_size):
    images = np.random.default_rng(0).integers(0, np.iinfo(dtype).max, (1, 9, 14, 5), dtype)
    result = augment.gaussian_blur(images, 8.0, kernel_size=kernel_size)
    assert result.dtype == dtype
    assert_within(result[0], with_scipy(images[0], 8, kernel_size // 2), 1)


def test_random_blur_draws_a_uniform_deviation_for_a_share_of_the_images():
    dots = np.pad(np.ones((2000, 1, 1, 1), np.float32), ((0, 0), (0, 0), (7, 7), (0, 0)))
    result = np.asarray(augment.random_blur(KEY, dots, (0.3, 1), probability=0.7))[:, 0, :, 0]
    blurred = result[:, 8] > 0
    assert_share(blurred, 0.7)
    assert_uniform((-2 * np.log(result[blurred, 8] / result[blurred, 7])) ** -0.5, 0.3, 1)
