import numpy as np
import pytest

from jaxreg import augment
from tests.augment.common import KEY, assert_equally_likely, assert_uncorrelated, assert_within

STEPS = np.tile(np.arange(1, 11, dtype=np.int32)[:, None], (2000, 1, 2))
LENGTHS = np.resize([10, 7], 2000)


@pytest.mark.parametrize("fill", [-1, "edge", "reflect", "symmetric", "wrap"])
def test_a_shift_is_a_uniform_window_of_the_padded_series(fill):
    result = np.asarray(augment.random_time_shift(KEY, STEPS, (-2, 3), lengths=LENGTHS, fill=fill))
    for length in (10, 7):
        options = {"mode": fill} if isinstance(fill, str) else {"constant_values": fill}
        padded, rows = np.pad(STEPS[0, :length, 0], 3, **options), result[length == LENGTHS, :, 1]
        delayed = np.stack([padded[3 - delay :][:length] for delay in range(-2, 4)])
        matches = (rows[:, None, :length] == delayed).all(2)
        assert matches.any(1).all()
        assert_equally_likely(matches.argmax(1), range(6))
        assert (rows[:, length:] == STEPS[0, length:, 0]).all()


def test_a_crop_lies_uniformly_within_the_real_steps():
    lengths = np.resize([10, 7, 2], 2000)
    result = np.asarray(augment.random_time_crop(KEY, STEPS, 4, lengths=lengths))[..., 0]
    assert (np.diff(result) == 1).all()
    assert_equally_likely(result[lengths == 10, 0], range(1, 8))
    assert_equally_likely(result[lengths == 7, 0], range(1, 5))
    assert (result[lengths == 2, 0] == 1).all()


def test_spec_augment_masks_whole_bands_of_uniform_width_and_place():
    options = {"time_masks": 1, "frequency_masks": 1, "max_time": 4, "max_time_share": 0.5}
    ones = np.ones((4000, 10, 8), np.float32)
    lengths = np.resize([10, 7], 4000)
    masked = (
        np.asarray(augment.spec_augment(KEY, ones, max_frequency=3, lengths=lengths, **options))
        == 0
    )
    times, frequencies = masked.all(2), masked[:, :7].all(1)
    real = np.arange(10)[:, None] < lengths[:, None, None]
    np.testing.assert_array_equal(masked, (times[..., None] | frequencies[:, None]) & real)
    assert_equally_likely(times[::2].sum(1), range(5))
    assert_equally_likely(times[1::2].sum(1), range(4))
    assert_equally_likely(frequencies.sum(1), range(4))
    assert_equally_likely(frequencies[frequencies.sum(1) == 2].argmax(1), range(7))
    assert_equally_likely(times[(times.sum(1) == 3) & (lengths == 7)].argmax(1), range(5))
    assert_uncorrelated(times.sum(1), frequencies.sum(1))


def test_several_bands_and_a_mean_that_ignores_padding():
    x = np.random.default_rng(0).normal(size=(200, 30, 40)).astype(np.float32)
    x[:, 20:] = np.nan
    result = np.asarray(augment.spec_augment(KEY, x, max_frequency=5, lengths=20, fill="mean"))
    changed = result[:, :20] != x[:, :20]
    assert changed.all(1).sum(1).max() == 10
    assert_within((result[:, :20] - x[:, :20].mean((1, 2), keepdims=True))[changed], 0, 1e-6)
    assert np.isnan(result[:, 20:]).all()
