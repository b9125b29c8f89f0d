import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from jaxreg import augment

KEY = jax.random.key(0)


def brute_force(x, labels, k):
    distances, result = cdist(x, x), []
    for row, order in enumerate(distances.argsort(1)):
        others = order[(labels[order] == labels[row]) & (order != row)]
        result.append(np.resize(others if len(others) else [row], k))
    return np.array(result)


@given(st.integers(0, 1000), st.integers(1, 12), st.sampled_from([0, 1e4]))
@pytest.mark.slow
def test_neighbors_are_the_nearest_of_the_class(seed, classes, apart):
    rng = np.random.default_rng(seed)
    labels = 1000 * rng.integers(classes, size=20) - 3000
    x = (rng.normal(size=(20, 2, 3)) + apart * np.cos(labels)[:, None, None]).astype(np.float32)
    expected = brute_force(x.reshape(20, -1), labels, 4)
    np.testing.assert_array_equal(augment.class_neighbors(x, labels, 4), expected)


@pytest.mark.slow
def test_neighbors_across_chunks_and_in_bounded_memory():
    rng = np.random.default_rng(0)
    x, labels = rng.normal(size=(2100, 8)).astype(np.float32), rng.integers(9, size=2100)
    np.testing.assert_array_equal(augment.class_neighbors(x, labels, 1), brute_force(x, labels, 1))
    large = jax.ShapeDtypeStruct((50_000, 8), np.float32), jax.ShapeDtypeStruct((50_000,), np.int32)
    memory = jax.jit(augment.class_neighbors).lower(*large).compile().memory_analysis()
    assert memory.temp_size_in_bytes < 200e6


def test_a_bad_row_is_no_neighbor_and_k_may_exceed_the_data():
    found = augment.class_neighbors([[0.0], [np.nan], [2.0], [3.0]], [0, 0, 0, 0], 5)
    assert found.tolist() == [[2, 3, 2, 3, 2], [1] * 5, [3, 0, 3, 0, 3], [2, 0, 2, 0, 2]]
    assert augment.class_neighbors(np.zeros((0, 2)), np.zeros(0, int), 5).shape == (0, 5)


def test_noise_is_on_the_scale_of_each_feature():
    x = np.random.default_rng(0).normal(size=(20_000, 3)) * [0, 1, 100]
    for stddev, expected in [(None, [0, 0.3, 30]), (np.array([1, 2, 0]), [0.3, 0.6, 0])]:
        noise = augment.feature_noise(KEY, x, 0.3, stddev=stddev) - x
        np.testing.assert_allclose(noise.std(0), expected, rtol=0.03, atol=1e-5)
    assert np.isfinite(jax.grad(lambda x: augment.feature_noise(KEY, x).sum())(x)).all()


@pytest.mark.parametrize(
    ("move", "sign"), [(augment.feature_interpolate, 1), (augment.feature_extrapolate, -1)]
)
def test_moves_are_along_the_line_to_one_uniform_neighbor(move, sign):
    rng = np.random.default_rng(0)
    x, neighbors = np.float32(rng.normal(size=(3000, 2, 2))), rng.normal(size=(3000, 3, 2, 2))
    ends = x[:, None] + sign * 0.3 * (neighbors - x[:, None])
    matches = np.isclose(move(KEY, x, neighbors, 0.3)[:, None], ends, atol=1e-5).all((2, 3))
    assert (matches.sum(1) == 1).all()
    np.testing.assert_allclose(matches.mean(0), 1 / 3, atol=0.03)
    np.testing.assert_array_equal(move(KEY, x, neighbors, 0), x)


X = np.ones((4, 2), np.float32)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: augment.feature_noise(KEY, X[:1]), "Pass stddev"),
        (lambda: augment.feature_noise(KEY, X, stddev=np.ones(3)), "stddev has shape"),
        (lambda: augment.feature_interpolate(KEY, X, X), "neighbors must be floats of shape"),
        (
            lambda: augment.feature_interpolate(KEY, X[:, 0], jnp.ones((4, 2), int)),
            "their features",
        ),
        (lambda: augment.class_neighbors(X, np.arange(3)), "each of 4 examples"),
        (lambda: augment.class_neighbors(X, np.eye(4)), "argmax"),
        (lambda: augment.class_neighbors(X, np.arange(4), 0), "k must be at least 1"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_nan_padding_reaches_no_other_row():
    x = np.random.default_rng(0).normal(size=(6, 3)).astype(np.float32)
    padded, key = np.concatenate([x, np.full((2, 3), np.nan, np.float32)]), jax.random.key(0)
    noisy = augment.feature_noise(key, padded)[:6]
    np.testing.assert_allclose(noisy, augment.feature_noise(key, x), atol=1e-6)
    moved = augment.feature_interpolate(key, x, padded[[6] * 6, None])
    np.testing.assert_array_equal(moved, x)
