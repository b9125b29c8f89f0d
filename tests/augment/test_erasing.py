import jax.numpy as jnp
import numpy as np
from scipy import stats

from jaxreg import augment
from tests.augment.common import (
    KEY,
    assert_equally_likely,
    assert_same_law,
    assert_share,
    assert_uncorrelated,
    boxes,
    photos,
)

ONES = np.ones((3000, 16, 20, 1), np.float32)


def erased(result):
    return boxes(np.asarray(result)[..., 0] == 0)


def test_cutout_has_a_uniform_centre_and_is_clipped():
    top, left, height, width = erased(augment.cutout(KEY, ONES, (5, 8)))
    y, x = np.where(top > 0, top + 2, height - 3), np.where(left > 0, left + 4, width - 4)
    assert_equally_likely(y, range(16))
    assert_equally_likely(x, range(20))
    assert_uncorrelated(y, x)
    np.testing.assert_array_equal(top + height, np.minimum(y + 3, 16))
    np.testing.assert_array_equal(left + width, np.minimum(x + 4, 20))


def test_cutout_from_nothing_to_everything():
    np.testing.assert_array_equal(augment.cutout(KEY, photos(), 0, fill=(1, 2, 3)), photos())
    assert (np.asarray(augment.cutout(KEY, photos(), 99, fill=(1, 2, 3))) == (1, 2, 3)).all()


def test_erasing_follows_the_rejection_sampler():
    rng, expected = np.random.default_rng(0), []
    while len(expected) < 3000:
        area, aspect = 320 * rng.uniform(0.02, 1 / 3), np.exp(rng.uniform(*np.log([0.3, 3.3])))
        height, width = round((area * aspect) ** 0.5), round((area / aspect) ** 0.5)
        if height < 16 and width < 20:
            expected.append((rng.integers(17 - height), rng.integers(21 - width), height, width))
    drawn = np.stack(erased(augment.random_erasing(KEY, ONES, 0.7)))
    assert_share(drawn[2] > 0, 0.7)
    for samples, reference in zip(drawn[:, drawn[2] > 0], np.transpose(expected), strict=True):
        assert_same_law(samples, reference)


def test_erasing_does_nothing_if_no_box_fits():
    assert augment.random_erasing(KEY, ONES, 1.0, scale=(0.9, 1.0), ratio=(2.0, 3.0)).all()


def test_a_box_is_filled_with_noise_that_never_repeats():
    result = np.asarray(augment.random_erasing(KEY, ONES[:100], 1.0, fill="noise"))
    inside = np.asarray(augment.random_erasing(KEY, ONES, 1.0))[:100] == 0
    assert (result[~inside] == 1).all()
    assert len(np.unique(result[inside])) > 0.999 * inside.sum()


def test_noise_is_normal_for_floats_and_uniform_for_bytes():
    noise = np.asarray(augment.cutout(KEY, ONES[:100], 99, fill="noise"))
    assert stats.kstest(noise.ravel(), "norm").pvalue > 1e-3
    assert_uncorrelated(noise[1:].ravel(), noise[:-1].ravel())
    narrow = augment.cutout(KEY, ONES[:100].astype(jnp.bfloat16), 99, fill="noise")
    np.testing.assert_array_equal(narrow, noise.astype(jnp.bfloat16))
    assert_equally_likely(augment.cutout(KEY, photos(), 99, fill="noise"), range(256))
