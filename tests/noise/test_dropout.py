"""The elementwise members of the family, each against its definition."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

import jaxreg

KEY = jax.random.key(0)
X = np.random.default_rng(0).uniform(1, 2, (16, 32, 64)).astype(np.float32)
BERNOULLI = [
    "dropout",
    "classic_dropout",
    "spatial_dropout",
    "variational_dropout",
    "drop_path",
    "drop_block",
    "drop_connect",
]
FAMILY = [*BERNOULLI, "gaussian_dropout", "alpha_dropout"]


@functools.partial(jax.jit, static_argnums=(0, 1))
def with_derivatives(name, options, key, x, rate):
    def f(x):
        return getattr(jaxreg, name)(key, x, rate, **dict(options))

    y, pull = jax.vjp(f, x)
    return y, pull(jnp.ones_like(y))[0], jax.jvp(f, (x,), (jnp.ones_like(x),))[1]


def run(name, x, rate, key=KEY, **options):
    """The output, and its derivative in each element in reverse and in forward mode."""
    results = with_derivatives(name, tuple(options.items()), key, x, rate)
    return [np.asarray(result, np.float64) for result in results]


@given(st.floats(0.01, 0.95), st.integers(0, 2**31 - 1))
def test_dropout_is_a_scaled_bernoulli_mask(rate, seed):
    y, reverse, forward = run("dropout", X, rate, jax.random.key(seed))
    mask = (y != 0) / (1 - rate)
    assert (y == 0).mean() == pytest.approx(rate, abs=0.012)
    np.testing.assert_allclose([y / X, reverse, forward], [mask] * 3, rtol=1e-5)


def test_float64_keeps_its_precision_and_its_mask():
    narrow = jaxreg.dropout(KEY, X, 0.1)
    with jax.enable_x64():
        y = np.asarray(jaxreg.dropout(KEY, X.astype(np.float64), 0.1))
    np.testing.assert_allclose(y, np.where(narrow != 0, X.astype(np.float64) / 0.9, 0), rtol=1e-15)


def test_classic_dropout_scales_at_test_time_only():
    y = np.asarray(jaxreg.classic_dropout(KEY, X, 0.3))
    np.testing.assert_array_equal(y, np.where(y == 0, 0, X))
    assert (y == 0).mean() == pytest.approx(0.3, abs=0.01)
    np.testing.assert_allclose(
        jaxreg.classic_dropout(KEY, X, 0.3, deterministic=True), 0.7 * X, rtol=1e-6
    )


@pytest.mark.parametrize(
    ("name", "shape", "options", "shared"),
    [
        ("dropout", (4, 64, 64), {"broadcast_dims": (-3,)}, (0,)),
        ("spatial_dropout", (64, 3, 2, 64), {}, (1, 2)),
        ("variational_dropout", (64, 5, 64), {}, (1,)),
        ("variational_dropout", (5, 64, 64), {"time_axis": 0}, (0,)),
        ("drop_path", (4096, 3, 2), {}, (1, 2)),
    ],
)
def test_masks_are_shared_along_exactly_the_right_axes(name, shape, options, shared):
    y, gradient, _ = run(name, np.ones(shape, np.float32), 0.25, **options)
    assert tuple(axis for axis in range(y.ndim) if not np.ptp(y, axis).any()) == shared
    np.testing.assert_allclose(np.unique(y), [0, 4 / 3])
    np.testing.assert_array_equal(gradient, y)
    assert (y == 0).mean() == pytest.approx(0.25, abs=0.025)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_gaussian_moments(dtype):
    ones = np.ones(2**20, jnp.dtype(dtype))
    y, gradient, _ = run("gaussian_dropout", ones, 0.2)
    np.testing.assert_allclose([y.mean(), y.var()], [1, 0.25], atol=2e-3)
    # The noise is redrawn for the gradient, where the compiler may fuse other products.
    np.testing.assert_allclose(gradient, y, rtol=0, atol=1e-6)
    y, gradient, _ = run("gaussian_noise", np.zeros_like(ones), 1.5)
    np.testing.assert_allclose([y.mean(), y.std()], [0, 1.5], atol=4e-3)
    assert len(np.unique(y)) > 2000
    assert (gradient == 1).all()


def test_gradient_in_the_strength_of_noise():
    gradient = jax.jit(jax.grad(lambda s: (jaxreg.gaussian_noise(KEY, 0 * X, s) ** 2).mean()))(0.5)
    assert gradient == pytest.approx(1, abs=0.03)
    slope = jax.jit(jax.grad(lambda rate: jaxreg.gaussian_dropout(KEY, X, rate).sum()))
    assert np.isfinite([slope(0.0), slope(1.0)]).all()


@pytest.mark.parametrize("rate", [0.05, 0.5])
def test_alpha_dropout_keeps_mean_0_and_variance_1(rate):
    x = np.random.default_rng(0).standard_normal(2**20, np.float32)
    y, gradient, _ = run("alpha_dropout", x, rate)
    np.testing.assert_allclose([y.mean(), y.var(), (gradient == 0).mean()], [0, 1, rate], atol=6e-3)
    slope, offset = np.polyfit(x[gradient != 0], y[gradient != 0], 1)
    np.testing.assert_allclose((y[gradient == 0] - offset) / slope, jax.nn.selu(-100.0), rtol=1e-5)


def test_standout_keeps_by_the_sigmoid():
    logits, x = np.float32([-3, -1, 0, 2]), np.full((50_000, 4), 2, np.float32)
    expected = special.expit(0.5 * logits + 0.3)
    options = {"alpha": 0.5, "beta": 0.3}
    y = np.asarray(jaxreg.standout(KEY, x, logits, **options))
    assert set(np.unique(y)) == {0, 2}
    np.testing.assert_allclose((y != 0).mean(0), expected, atol=0.008)
    np.testing.assert_allclose(
        jaxreg.standout(KEY, x, logits, deterministic=True, **options)[0], 2 * expected, rtol=1e-6
    )

    @functools.partial(jax.jit, static_argnums=1)
    @jax.value_and_grad
    def mean(logits, through):
        return jaxreg.standout(KEY, x[:4], logits, **options, straight_through=through).sum() / 4

    (plain, no_slope), (same, slope) = mean(logits, False), mean(logits, True)
    assert float(same) == float(plain)
    np.testing.assert_array_equal(no_slope, 0)
    np.testing.assert_allclose(slope, expected * (1 - expected), rtol=1e-5)


@pytest.mark.parametrize("name", FAMILY)
def test_the_ends_of_the_range(name):
    function = getattr(jaxreg, name)
    # `run` traces the rate. A known one takes other paths on its way to the same computation.
    np.testing.assert_array_equal([run(name, X, 0.0)[0], function(KEY, X, 0.0)], [X, X])
    np.testing.assert_array_equal([*run(name, X, 1.0), function(KEY, X, 1.0)], 0)
    if name != "classic_dropout":
        np.testing.assert_array_equal(function(KEY, X, 1.0, deterministic=True), X)
        np.testing.assert_array_equal(run(name, X, 1.0, deterministic=True)[0], X)


@pytest.mark.parametrize("name", [*BERNOULLI, "alpha_dropout"])
def test_infinity_at_a_dropped_position_vanishes(name):
    expected = run(name, X, 0.5)
    dropped = expected[1] == 0
    assert dropped.any()
    np.testing.assert_array_equal(run(name, np.where(dropped, np.inf, X), 0.5), expected)


def test_a_rate_near_1_in_float16_has_no_nan():
    y, reverse, forward = run("dropout", X.astype(np.float16), 0.99999)
    assert (y == 0).mean() > 0.999
    assert not reverse[y == 0].any()
    assert not forward[y == 0].any()


@pytest.mark.parametrize("name", [*FAMILY, "gaussian_noise"])
def test_an_empty_batch(name):
    assert jax.jit(getattr(jaxreg, name))(KEY, X[:0], 0.5).shape == X[:0].shape


@pytest.mark.parametrize("name", [*FAMILY, "gaussian_noise"])
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((0, X, 0.1), "key must be a PRNG key, got 0"),
        ((None, X, 0.1), "key must be a PRNG key, got None"),
        ((jax.random.split(KEY), X, 0.1), "key must be one key"),
        ((X, KEY, 0.1), "PRNG key|no floating-point leaf"),
        ((KEY, X.astype(np.uint8), 0.1), "must hold real floats|no floating-point leaf"),
        ((KEY, X, X), "must be one number"),
        ((KEY, X, "0.1"), "must be a real number"),
    ],
)
def test_bad_arguments(name, arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        getattr(jaxreg, name)(*arguments)


def test_bad_options():
    with pytest.raises(ValueError, match=r"broadcast_dims=\(3,\) does not fit"):
        jaxreg.dropout(KEY, X, 0.1, broadcast_dims=(3,))
    with pytest.raises(TypeError, match="deterministic must be True or False"):
        jaxreg.dropout(KEY, X, 0.1, deterministic="False")
    with pytest.raises(ValueError, match="mask would change each step"):
        jaxreg.variational_dropout(KEY, X[:, 0], 0.1)
    with pytest.raises(ValueError, match=r"x must be \[batch"):
        jaxreg.spatial_dropout(KEY, X[0], 0.1)


def test_the_gradient_stores_no_mask():
    _, pull = jax.vjp(lambda x: jaxreg.dropout(KEY, x, 0.1), jnp.asarray(X))
    assert sum(np.size(leaf) for leaf in jax.tree.leaves(pull)) < 10


def test_axes_may_be_any_collection():
    key, x = jax.random.key(0), jnp.ones((4, 5, 6))
    expected = jaxreg.dropout(key, x, 0.5, broadcast_dims=(0, 2))
    for axes in ({0, 2}, np.array([0, 2]), iter([0, 2])):
        np.testing.assert_array_equal(jaxreg.dropout(key, x, 0.5, broadcast_dims=axes), expected)
