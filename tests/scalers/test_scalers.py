import functools

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import decomposition, preprocessing

import jaxreg

RNG = np.random.default_rng(0)
X = np.float32(RNG.normal(size=(30, 4)) @ RNG.normal(size=(4, 4)) + [0, 5, -3, 1])
PAIRS = {
    "z_score": (jaxreg.fit_z_score, preprocessing.StandardScaler()),
    "min_max": (jaxreg.fit_min_max, preprocessing.MinMaxScaler()),
    "range": (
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
def there_and_back(name, x, weights, new):
    scaler = PAIRS[name][0](x, weights=weights)
    return scaler.transform(new), scaler.inverse(scaler.transform(new))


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
    assert not there[:, 0].any()


def test_weights_count_as_repeats():
    counts = RNG.integers(0, 4, 30)
    repeated = np.repeat(np.float64(X), counts, 0)
    z, pca = jax.jit(lambda w: (jaxreg.fit_z_score(X, weights=w), jaxreg.fit_pca(X, 2, weights=w)))(
        counts
    )
    np.testing.assert_allclose(z, [repeated.mean(0), repeated.std(0)], atol=1e-5)
    np.testing.assert_allclose(
        pca.components, decomposition.PCA(2).fit(repeated).components_, atol=1e-5
    )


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


@pytest.mark.parametrize("axis", [(0, 1, 2), (0, 2, 3)])
def test_uint8_images_by_channel(axis):
    images = RNG.integers(0, 256, (5, 3, 4, 3), np.uint8)
    scaled = jax.jit(lambda x: jaxreg.fit_z_score(x, axis=axis).transform(x[0]))(images)
    expected = (images - images.mean(axis, keepdims=True)) / images.std(axis, keepdims=True)
    np.testing.assert_allclose(scaled, expected[0], atol=1e-5)


def test_large_integers_do_not_wrap():
    x = np.array([[0], [2**40], [2**41]])
    np.testing.assert_allclose(jaxreg.fit_min_max(x).transform(x), [[0], [0.5], [1]])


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
