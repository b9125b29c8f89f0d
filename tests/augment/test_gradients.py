"""Gradients in the image and in the magnitude, against finite differences in float64."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxreg import augment
from tests.augment.common import KEY

CASES = {
    "rotate": (lambda x, a: augment.rotate(x, a, fill="reflect"), 20.0),
    "translate from a whole pixel": (lambda x, a: augment.translate(x, -a, fill=0.5), 1.0),
    "zoom": (lambda x, a: augment.zoom(x, a, fill="edge"), 0.83),
    "shear": (augment.shear, 0.23),
    "resized crop": (lambda x, a: augment.resized_crop(x, 3, box=[0.2, a, 4.3, 5.1]), 0.4),
    "brightness": (augment.adjust_brightness, 1.4),
    "contrast": (augment.adjust_contrast, 1.4),
    "saturation": (augment.adjust_saturation, 1.4),
    "sharpness": (augment.adjust_sharpness, 1.4),
    "hue": (augment.adjust_hue, 0.13),
}


@pytest.mark.parametrize("name", CASES)
def test_gradients_match_finite_differences(name):
    transform, amount = CASES[name]
    rng = np.random.default_rng(0)
    images, direction = rng.random((2, 2, 6, 7, 3))
    with jax.enable_x64():
        loss = jax.jit(jax.value_and_grad(lambda x, a: jnp.sin(3 * transform(x, a)).sum(), (0, 1)))
        value, (by_image, by_amount) = loss(images, amount)
        along = (loss(images + 1e-7 * direction, amount)[0] - value) / 1e-7
        assert np.vdot(by_image, direction) == pytest.approx(float(along), rel=1e-4)
        along = (loss(images, amount + 1e-7)[0] - value) / 1e-7
        assert float(by_amount) == pytest.approx(float(along), rel=1e-4)


def test_black_white_and_grey_pixels_pass_the_whole_gradient():
    def total(images):
        return augment.color_jitter(KEY, augment.autocontrast(images), 0.0, 0.0, 0.0).sum()

    flat = np.float32([0, 0.5, 1]).reshape(3, 1, 1, 1) * np.ones((2, 2, 3), np.float32)
    np.testing.assert_allclose(jax.jit(jax.grad(total))(flat), 1, atol=1e-5)


def test_mixing_is_differentiable_in_alpha():
    def spread(alpha):
        return augment.mixup(KEY, jnp.arange(20_000.0) % 2, jnp.ones((20_000, 1)), alpha=alpha)[
            0
        ].var()

    gradient = jax.jit(jax.grad(spread))
    # The variance of Beta(a, a) is 1 / (8a + 4).
    assert gradient(0.5) == pytest.approx(-1 / 8, rel=0.05)
    assert gradient(0.0) == 0
