"""The statistical soundness of the mask source. Bounds are in standard errors."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import PartitionSpec as P
from scipy import special, stats

import jaxreg
from jaxreg._core import bits

KEY = jax.random.key(0)


def dropped(key, shape, rate):
    return jaxreg.dropout(key, jnp.ones(shape), rate) == 0


@jax.jit
def run_of_words(seed, start):
    return bits.words_at(jax.random.key(seed), start + jnp.arange(2**22, dtype="uint32"))


def scores(masks, rate):
    return (np.asarray(masks, np.float64) - rate) / np.sqrt(rate * (1 - rate))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("rate", [1e-4, 1e-3, 0.1, 0.5, 0.9999])
def test_realised_rate(rate, dtype):
    size = 2**23
    count = np.count_nonzero(np.asarray(jaxreg.dropout(KEY, jnp.ones(size, dtype), rate) == 0))
    assert abs(count - size * rate) < 4.5 * np.sqrt(size * rate * (1 - rate))


@pytest.mark.parametrize("rate", [0.1, 0.5])
@pytest.mark.parametrize("shape", [(2**20,), (64, 128, 128), (97, 101, 103)])
def test_no_correlation_at_any_lag_along_any_axes(shape, rate):
    z = scores(dropped(KEY, shape, rate), rate)
    correlation = np.fft.ifftn(np.abs(np.fft.fftn(z)) ** 2).real.ravel()[1:] / np.sqrt(z.size)
    assert np.abs(correlation).max() < 6
    assert correlation.std() == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("lag", [2**24, 2**27 + 2**10, 2**30 + 2**13, 2**31, 2**31 + 2**14])
def test_no_correlation_at_the_lags_that_flip_fewest_bits(lag):
    for seed in range(3):
        differing = run_of_words(seed, np.uint32(0)) ^ run_of_words(seed, np.uint32(lag))
        for bit in (0, 31):
            share = np.count_nonzero(np.asarray(differing) >> bit & 1) / 2**22
            assert abs(2 * share - 1) * 2**11 < 4


KEYS = {
    "split": lambda n: jax.random.split(KEY, n),
    "folded": lambda n: jax.vmap(jax.random.fold_in, (None, 0))(KEY, jnp.arange(n)),
    "consecutive": lambda n: jax.vmap(jax.random.key)(jnp.arange(n)),
    "consecutive rbg": lambda n: jax.vmap(lambda i: jax.random.key(i, impl="rbg"))(jnp.arange(n)),
    "consecutive philox": lambda n: jax.vmap(lambda i: jax.random.key(i, impl="philox2x32"))(
        jnp.arange(n)
    ),
}


@pytest.mark.parametrize("family", KEYS)
def test_no_correlation_between_keys(family):
    z = scores(jax.vmap(lambda key: dropped(key, 4096, 0.3))(KEYS[family](512)), 0.3)
    pairs = (z @ z.T / 64)[np.triu_indices(512, 1)]
    assert np.abs(pairs).max() < 5.8
    assert pairs.std() == pytest.approx(1, abs=0.02)
    # Nor is one key's mask a shifted copy of another's.
    shifted = np.fft.ifft2(np.abs(np.fft.fft2(z)) ** 2).real.ravel()[1:] / np.sqrt(z.size)
    assert np.abs(shifted).max() < 6


def test_words_repeat_as_often_as_independent_draws_do():
    size = 2**21
    repeats = (np.diff(np.sort(np.asarray(run_of_words(0, np.uint32(0)))[:size])) == 0).sum()
    assert repeats == pytest.approx(size**2 / 2**33, rel=0.2)


def test_the_lowest_and_highest_bytes_are_even():
    """A hash of three rounds has a chi-squared of over twice its mean here."""
    counts = 0
    for start in np.arange(0, 2**26, 2**22, dtype=np.uint32):
        words = np.asarray(run_of_words(0, start))
        counts += np.stack([np.bincount(words & 255), np.bincount(words >> 24)])
    assert stats.chisquare(counts, axis=1).pvalue.min() > 1e-3


def test_golden_words():
    assert bits.words(KEY, jnp.ones((2, 2))).tolist() == [
        [2419206669, 118211557],
        [2830368218, 3148366612],
    ]


def test_masks_ignore_jax_settings():
    expected = dropped(KEY, 1000, 0.5)
    with jax.threefry_partitionable(False), jax.enable_x64():
        np.testing.assert_array_equal(dropped(KEY, 1000, 0.5), expected)


def test_an_array_past_four_billion_elements_does_not_repeat():
    @jax.jit
    def corners(key):
        words = bits.words(key, jnp.ones((4, 2**16, 2**16), bool))
        return words[:, 0, :256]

    assert len(np.unique(corners(KEY))) == 4 * 256


def test_an_axis_of_four_billion_is_refused():
    with pytest.raises(ValueError, match="shorter than"):
        jax.eval_shape(
            lambda x: jaxreg.dropout(KEY, x, 0.1), jax.ShapeDtypeStruct((2**32,), "float32")
        )


def test_normal_is_the_inverse_cdf():
    magnitudes = np.unique(np.geomspace(1, 2**31 - 1, 20_000).astype(np.int64)) - 1
    expected = -special.ndtri((magnitudes + 0.5) / 2**32)
    for sign, words in ((1, magnitudes), (-1, 2**32 - 1 - magnitudes)):
        actual = bits.normal(jnp.asarray(words.astype(np.uint32)))
        np.testing.assert_allclose(actual, sign * expected, rtol=1e-4, atol=1e-4)


def test_normal_draws_are_normal():
    draws = np.asarray(jaxreg.gaussian_noise(KEY, jnp.zeros(2**20), 1.0), np.float64)
    assert stats.kstest(draws, "norm").pvalue > 0.01
    assert stats.kurtosis(draws) == pytest.approx(0, abs=0.02)


@pytest.mark.parametrize(
    "name", ["dropout", "gaussian_noise", "spatial_dropout", "drop_path", "drop_block"]
)
@pytest.mark.parametrize(
    ("spec", "axis_name"), [(P(("a", "b")), ("a", "b")), (P("a", None, "b"),) * 2]
)
def test_shards_get_their_part_of_the_whole_mask(name, spec, axis_name):
    x = jnp.ones((16, 9, 8))
    mesh = jax.make_mesh((2, 2), ("a", "b"), devices=jax.devices("cpu"))

    def f(key, x, axis_name=None):
        return getattr(jaxreg, name)(key, x, 0.4, axis_name=axis_name)

    def with_gradient(f):
        return jax.jit(lambda x: (f(x), jax.grad(lambda x: f(x).sum())(x)))

    expected = with_gradient(lambda x: f(KEY, x))(x)
    sharded = jax.shard_map(
        lambda key, x: f(key, x, axis_name), in_specs=(P(), spec), out_specs=spec
    )
    with jax.set_mesh(mesh):
        actual = with_gradient(lambda x: sharded(jax.random.key(0), x))(jax.device_put(x, spec))
    np.testing.assert_allclose(jax.device_get(actual), expected, atol=1e-6)
