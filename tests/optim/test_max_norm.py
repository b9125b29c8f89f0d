import jax
import numpy as np
import optax
from hypothesis import given
from hypothesis import strategies as st

from jaxreg import optim, select
from tests.optim.train import train


@jax.jit
def constrained(updates, params, limit):
    return optim.max_norm(limit).update(updates, optax.EmptyState(), params)[0]


@given(st.integers(0, 1000), st.floats(0.5, 8))
def test_each_filter_is_projected_onto_the_ball(seed, limit):
    rng = np.random.default_rng(seed)
    kernel, change = np.float32(rng.normal(size=(2, 3, 3, 2, 6)) * np.linspace(0, 2, 6))
    bias = np.float32(rng.normal(size=6) * 100)
    updates = constrained({"kernel": change, "bias": bias}, {"kernel": kernel, "bias": bias}, limit)
    updates = jax.device_get(updates)
    sizes = np.linalg.norm(np.float64(kernel + change).reshape(-1, 6), axis=0)
    expected = (kernel + change) * limit / np.maximum(sizes, limit)
    np.testing.assert_allclose(kernel + updates["kernel"], expected, atol=1e-5)
    np.testing.assert_array_equal(updates["kernel"][..., sizes < limit], change[..., sizes < limit])
    np.testing.assert_array_equal(updates["bias"], bias)


def test_a_vector_is_one_unit_and_reaches_the_constrained_minimum():
    tx = optax.chain(optax.sgd(0.1), optim.max_norm(1.0))
    w = train(tx, lambda w: ((w - np.array([3, 4])) ** 2).sum(), np.float32([1, 0]), 50)
    np.testing.assert_allclose(w, [0.6, 0.8], rtol=1e-5)


def test_each_vector_of_a_stack_is_one_unit():
    params = {"kernel": np.zeros((2, 3, 2), np.float32), "bias": np.float32([[3, 4], [0, 0.5]])}
    tx = optim.max_norm(1.0, select=select.everything)
    bias = train(tx, lambda w: 0.0, params, 1)["bias"]
    np.testing.assert_allclose(bias, [[0.6, 0.8], [0, 0.5]], rtol=1e-6)


def test_axis_chooses_the_units():
    w = np.float32([[3, 4], [0, 0.5]])
    w = train(optim.max_norm(1.0, axis=0), lambda w: 0.0, w, 1)
    np.testing.assert_allclose(w, [[0.6, 0.8], [0, 0.5]], rtol=1e-6)
