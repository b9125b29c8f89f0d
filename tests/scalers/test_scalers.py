import functools
import pickle

import flax.serialization
import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import decomposition, preprocessing

import jaxreg

RNG = np.random.default_rng(0)
X = np.float32(RNG.normal(size=(30, 4)) @ RNG.normal(size=(4, 4)) + [0, 5, -3, 1])
PAIRS = {
    "z_score": (jaxreg.fit_z_score, preprocessing.StandardScaler()),
    "min_max": (
        functools.partial(jaxreg.fit_min_max, feature_range=(-1, 3)),
        preprocessing.MinMaxScaler((-1, 3)),
    ),
    "pca": (functools.partial(jaxreg.fit_pca, n=2), decomposition.PCA(2)),
    "whiten": (
        functools.partial(jaxreg.fit_pca, n=3, whiten=True),
        decomposition.PCA(3, whiten=True),
    ),
}


@functools.partial(jax.jit, static_argnums=0)
def _there_and_back(name, x, weights, new):
    scaler = PAIRS[name][0](x, weights=weights)
    return scaler.transform(new), scaler.inverse(scaler.transform(new))


def there_and_back(*arguments):
    return jax.device_get(_there_and_back(*arguments))


def assert_matches(name, x, weights, new, tolerance=1e-4):
    oracle = PAIRS[name][1].fit(np.float64(x[weights > 0]))
    expected = oracle.transform(np.float64(new))
    there, back = there_and_back(name, x, weights, new)
    np.testing.assert_allclose(there, expected, atol=tolerance)
    np.testing.assert_allclose(back, oracle.inverse_transform(expected), atol=1e-4, rtol=1e-5)


@pytest.mark.parametrize("name", PAIRS)
@given(st.integers(0, 1000), st.sampled_from([np.nan, np.inf, 1e30]))
def test_equals_scikit_learn_on_the_rows_with_weight(name, seed, junk):
    weights = np.float32(np.random.default_rng(seed).permutation(30) < 20)
    assert_matches(name, np.where(weights[:, None] > 0, X, np.float32(junk)), weights, X)


@pytest.mark.parametrize("name", ["z_score", "min_max"])
def test_constant_offset_huge_and_missing_features(name):
    x = X * np.float32([0, 1, 1e25, 1]) + np.float32([0.1, 1e4, 0, 0])
    x[3, 3] = np.nan
    oracle = PAIRS[name][1].fit_transform(np.float64(x))
    there, _ = there_and_back(name, x, np.ones(30, np.float32), x)
    np.testing.assert_allclose(there, oracle, atol=1e-3)
    np.testing.assert_array_equal(there[:, 0], oracle[:, 0].round())


def test_weights_count_as_repeats():
    counts = RNG.integers(0, 4, 30)
    repeated = np.repeat(np.float64(X), counts, 0)
    for name in ("z_score", "pca"):
        expected = PAIRS[name][1].fit(repeated).transform(np.float64(X))
        there, _ = there_and_back(name, X, np.float32(counts), X)
        np.testing.assert_allclose(there, expected, atol=1e-5)


@pytest.mark.parametrize("shape", [(30, 4), (4, 30)])
def test_pca_keeps_small_components(shape):
    basis = np.linalg.qr(RNG.normal(size=(shape[1], 3)))[0].T
    x = np.float32(RNG.normal(size=(shape[0], 3)) * [1, 1e-2, 1e-4] @ basis)
    pca, oracle = (
        jax.jit(jaxreg.fit_pca, static_argnums=1)(x, 3),
        decomposition.PCA(3, svd_solver="full").fit(np.float64(x)),
    )
    np.testing.assert_allclose(pca.explained_variance, oracle.explained_variance_, rtol=2e-2)
    np.testing.assert_allclose(
        pca.explained_variance_ratio, oracle.explained_variance_ratio_, rtol=2e-2
    )


def test_whitening_does_not_amplify_a_missing_direction():
    x = X[:, [0, 0, 1, 1]]
    there, _ = there_and_back("whiten", x, np.ones(30, np.float32), x)
    np.testing.assert_allclose(np.std(there, 0, ddof=1), [1, 1, 0], atol=1e-4)
    assert not there_and_back("whiten", 0 * x, np.ones(30, np.float32), 0 * x)[0].any()


def test_uint8_images_by_channel():
    # A leading axis besides the rows is pooled, and so is one after the channels.
    axis, images = (0, 1, 3), RNG.integers(0, 256, (5, 3, 4, 3), np.uint8)
    scaled = jax.jit(lambda x: jaxreg.fit_z_score(x, axis=axis).transform(x[0]))(images)
    expected = (images - images.mean(axis, keepdims=True)) / images.std(axis, keepdims=True)
    np.testing.assert_allclose(scaled, expected[0], atol=1e-5)


def test_large_integers_do_not_wrap():
    x = np.arange(30)[:, None].repeat(4, 1)
    np.testing.assert_allclose(jaxreg.fit_min_max(x << 40).transform(x << 40), x / 29, atol=1e-6)


WIDE = ["z_score", "min_max", "whiten"]
STAMPS = np.c_[1_700_000_003 + np.arange(30), (100 * X[:, 1:]).astype(int)]


@pytest.mark.parametrize("name", ["min_max", "whiten"])
def test_timestamps_keep_their_digits(name):
    fit, oracle = PAIRS[name]
    expected = oracle.fit_transform(np.float64(STAMPS) - STAMPS[0])
    np.testing.assert_allclose(fit(STAMPS).transform(STAMPS), expected, atol=1e-4)


def test_timestamps_keep_their_digits_however_they_are_held():
    fit, oracle = PAIRS["z_score"]
    expected = oracle.fit_transform(np.float64(STAMPS) - STAMPS[0])
    for held in (STAMPS, STAMPS + 0.3, jax.device_put(STAMPS), pd.DataFrame(STAMPS)):
        scaler = fit(held)
        np.testing.assert_allclose(scaler.transform(held), expected, atol=1e-4)
    scaler = flax.serialization.from_bytes(scaler, flax.serialization.to_bytes(scaler))
    scaler = pickle.loads(pickle.dumps(scaler))
    # As an argument and as a constant, on the int32 that `jit` makes of the input.
    for y in jax.jit(lambda passed, x: (passed.transform(x), scaler.transform(x)))(scaler, STAMPS):
        np.testing.assert_allclose(y, expected, atol=1e-4)
    back = oracle.inverse_transform(expected) + STAMPS[0]
    np.testing.assert_allclose(scaler.inverse(expected), back, rtol=0, atol=1e-2)


def test_traced_integers_are_exact_with_x64_and_else_nan_if_float32_would_blur_them():
    run = jax.jit(lambda x: jaxreg.fit_z_score(x).transform(x))
    assert np.isnan(run(STAMPS)).all()
    expected = (STAMPS - STAMPS.mean(0)) / STAMPS.std(0)
    np.testing.assert_allclose(run(STAMPS - STAMPS[0]), expected, atol=1e-5)
    with jax.enable_x64():
        np.testing.assert_allclose(run(STAMPS), expected, atol=1e-7)


def test_only_data_that_needs_a_remainder_gets_one():
    x = np.c_[X[:, :2], np.full(30, 101325.3), 2020 + np.arange(30) % 3]
    junk, weights = np.r_[STAMPS[:-1], [[0] * 4]], np.arange(30) < 29
    assert type(jaxreg.fit_z_score(x)) is jaxreg.ZScore
    assert not np.asarray(jaxreg.fit_z_score(x).transform(x))[:, 2].any()
    y = np.asarray(jaxreg.fit_min_max(junk, weights=weights).transform(junk))
    np.testing.assert_allclose(y[:29, 0], np.arange(29) / 28, atol=1e-6)


@pytest.mark.parametrize("fit", [jaxreg.fit_z_score, jaxreg.fit_min_max])
def test_rounding_is_not_spread(fit):
    shares = np.random.default_rng(7).random((30, 4, 9)).astype(np.float32)
    totals = (shares / shares.sum(-1, keepdims=True)).sum(-1)
    assert np.ptp(totals, axis=0).all()
    frame = pd.DataFrame(totals).astype({3: "float64"})
    frame[3] = 1 + (frame[3] - 1) * 2**-29
    for held in (totals, frame):
        np.testing.assert_allclose(fit(held).transform(totals + np.float32(0.01)), 0.01, atol=1e-5)
    assert np.abs(fit(totals * 1e12).transform(totals * 1e12)).max() < 5


def test_whitening_does_not_amplify_rounding():
    pair = 100 + np.random.default_rng(7).normal(size=(30, 2))
    x = np.float32(np.c_[pair, pair.sum(1), pair[:, 0] - pair[:, 1]])
    there, _ = there_and_back("whiten", x, np.ones(30, np.float32), x)
    np.testing.assert_allclose(np.std(there, 0, ddof=1), [1, 1, 0], atol=1e-3)


@pytest.mark.parametrize("name", WIDE)
def test_traced_input_that_would_be_refused_gives_nan(name):
    ones = np.ones(30, np.float32)
    spoiled = np.where(np.arange(30)[:, None] == 3, np.inf, X)
    for x, weights in ((X, 0 * ones), (X, np.r_[-ones[:1], ones[1:]]), (spoiled, ones)):
        assert np.isnan(there_and_back(name, x, weights, X)[0]).all()


@pytest.mark.parametrize("name", ["z_score", "pca"])
def test_gradients_with_constant_features_and_rows_without_weight(name):
    x, weights = X * np.float32([1, 1, 0, 0]), np.float32(np.arange(30) < 20)

    def oracle(x):
        return (PAIRS[name][1].fit(x[:20]).transform(np.float64(X)) ** 3).sum()

    gradient = jax.jit(jax.grad(lambda *a: (_there_and_back(name, *a, X)[0] ** 3).sum(), (0, 1)))
    expected = jax.device_get(gradient(x, weights))
    padded = gradient(np.where(weights[:, None] > 0, x, np.nan), weights)
    for ours, theirs in zip(padded, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, equal_nan=False)
    step = 1e-6 * np.random.default_rng(1).normal(size=x.shape) * [1, 1, 0, 0]
    change = (oracle(x + step) - oracle(x - step)) / 2
    assert (expected[0] * step).sum() == pytest.approx(change, rel=1e-3)


@pytest.mark.parametrize(("size", "gain"), [(1e6, 1), (1e12, 0)], ids=["far", "constant"])
def test_pca_is_exact_beside_a_feature_with_a_large_mean(size, gain):
    for seed, offset in enumerate(size * np.linspace(1, 2, 10)):
        x = np.float32(X * [gain, 1, 1, 1] + [offset, 0, 0, 0])
        counts, near = np.random.default_rng(seed).integers(1, 9, 30), np.float64(x) - x[0]
        expected = PAIRS["pca"][1].fit(np.repeat(near, counts, 0)).transform(near)
        there, _ = there_and_back("pca", x, np.float32(counts), x)
        # The stored mean is rounded, which shifts all the rows alike.
        np.testing.assert_allclose(there - there[0], expected - expected[0], atol=2e-5)


def test_frames_are_matched_by_name():
    fit, oracle = PAIRS["z_score"]
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1] > 5, "c": np.arange(30), "d": X[:, 3]})
    frame = frame.astype({"c": "Int64"})
    scaler = pickle.loads(pickle.dumps(jax.jit(lambda scaler: scaler)(fit(frame))))
    values = frame.to_numpy(float)
    expected, shuffled = oracle.fit_transform(values), frame[["c", "a", "d", "b"]]
    for held in (shuffled, values, pd.DataFrame(values)):
        np.testing.assert_allclose(scaler.transform(held), expected, atol=1e-4)
    np.testing.assert_allclose(
        scaler.transform(shuffled.astype(float).iloc[0]), expected[0], atol=1e-4
    )
    with pytest.raises(ValueError, match=r"x has the columns \['e', 'b'"):
        scaler.transform(frame.rename(columns={"a": "e"}))
    for other in (jaxreg.fit_min_max(frame), PAIRS["whiten"][0](frame)):
        assert other.columns == ("a", "b", "c", "d")


def test_frames_with_missing_values_or_text():
    frame = pd.DataFrame({"a": pd.array([1, None, 3]), "b": pd.array([True, False, None])})
    scaler = jaxreg.fit_z_score(frame)
    np.testing.assert_allclose(scaler.mean, [2, 0.5])
    np.testing.assert_allclose(scaler.inverse(pd.DataFrame({"b": [1], "a": [0]})), [[2, 1]])
    with pytest.raises(TypeError, match=r"x\['c'\] must hold real numbers"):
        jaxreg.fit_z_score(frame.assign(c=["1", "2", "3"]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jaxreg.fit_z_score(X[:0]), "at least one row"),
        (lambda: jaxreg.fit_z_score(X, axis=1), "axis must include 0"),
        (lambda: jaxreg.fit_z_score(X, weights=np.ones(4)), r"weights must have shape \(30,\)"),
        (lambda: jaxreg.fit_z_score(X, weights=-np.ones(30)), "weights must be in"),
        (lambda: jaxreg.fit_z_score(X, weights=np.zeros(30)), "weights are all 0"),
        (lambda: jaxreg.fit_z_score(X * np.inf), "x holds inf"),
        (lambda: jaxreg.fit_min_max(X).transform(X[:, :1]), r"end in \(4,\)"),
        (lambda: jaxreg.fit_min_max(X, feature_range=(1, 1)), "feature_range"),
        (lambda: jaxreg.fit_pca(X * np.nan, 2), "inf or NaN"),
        (lambda: jaxreg.fit_pca(X, 5), "n must be at most 4"),
        (lambda: jaxreg.fit_pca(X[:, 0], 1), "Flatten"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_checkpoint_with_no_remainder_opens_in_a_scaler_fitted_to_float32():
    template = jaxreg.fit_z_score(np.float32(STAMPS))
    stored = dict(zip(jaxreg.ZScore._fields, np.float32([[1.7e9] * 4, [17] * 4]), strict=True))
    restored = flax.serialization.from_bytes(template, flax.serialization.msgpack_serialize(stored))
    np.testing.assert_array_equal(restored, [*stored.values()])
