import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import scipy.optimize
from hypothesis import given
from hypothesis import strategies as st
from sklearn import datasets, linear_model

import jaxreg
from jaxreg import optim
from tests.optim.train import assert_train_alike, train

X, Y = datasets.load_diabetes(return_X_y=True)
STEPS = 4000
OPTIMIZERS = {
    "sgd": (100.0, optim.proximal_sgd),
    "momentum": (20.0, lambda rate, penalty: optim.proximal_sgd(rate, penalty, 0.9)),
    "nesterov": (20.0, lambda rate, penalty: optim.proximal_sgd(rate, penalty, 0.9, True)),
    "adam": (20.0, optim.proximal_adam),
}


def each_optimizer(default):
    """Runs a test with one optimizer by default, and with all of them under `--slow`."""
    cases = [n if n == default else pytest.param(n, marks=pytest.mark.slow) for n in OPTIMIZERS]
    return pytest.mark.parametrize("name", cases)


def scheduled(name, penalty, scale=1.0):
    """The optimizer under a schedule that starts at exactly 0."""
    peak, make = OPTIMIZERS[name]
    return make(optax.warmup_cosine_decay_schedule(0.0, peak * scale, 50, STEPS), penalty)


@each_optimizer("nesterov")
def test_matches_scikit_learn_on_diabetes(name):
    def loss(params):
        return ((X @ params["kernel"][:, 0] + params["bias"] - Y) ** 2).mean() / 2

    def fit(strength, ratio):
        # The bias has a curvature of 1 and the coefficients one of 0.009, so it is rescaled.
        tx = scheduled(name, jaxreg.elastic_net(strength, ratio))
        start = {"kernel": jnp.zeros((10, 1)), "bias": jnp.zeros(1)}
        return train(tx, lambda p: loss(p | {"bias": 150 + p["bias"] / 20}), start, STEPS)

    fitted = jax.device_get(jax.jit(jax.vmap(fit))(*np.float32([[0.1, 0.001, 0.1], [1, 0, 0.99]])))
    oracles = [
        linear_model.Lasso(0.1, tol=1e-10),
        linear_model.Ridge(0.001 * len(X)),
        linear_model.ElasticNet(0.1, l1_ratio=0.99, tol=1e-10),
    ]
    for kernel, oracle in zip(fitted["kernel"], oracles, strict=True):
        expected = oracle.fit(X, Y).coef_
        np.testing.assert_allclose(kernel[:, 0], expected, atol=1e-4 * np.abs(expected).max())
        np.testing.assert_array_equal(kernel[:, 0] == 0, expected == 0)
    np.testing.assert_allclose(150 + fitted["bias"] / 20, Y.mean(), rtol=1e-5)


@each_optimizer("adam")
def test_group_lasso_and_sums_reach_the_minimiser(name):
    # Features of unequal scale give Adam very different steps within a group.
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 4)) * [0.3, 1, 1, 2]
    y = x @ (rng.normal(size=(4, 5)) * [1, 0, 1, 0.02, 2]) + 0.1 * rng.normal(size=(60, 5))
    reference = rng.normal(size=(4, 5))

    def fit(a, b, c, d):
        total = jaxreg.l1(a) + jaxreg.l2(b) + jaxreg.group_lasso(c) + jaxreg.tie(d, reference)
        tx = scheduled(name, total, 1e-3)
        return train(tx, lambda w: ((x @ w - y) ** 2).sum() / 120, jnp.ones((4, 5)), STEPS)

    strengths = np.array([[0, 0, 0.3, 0], [0.1, 0.05, 0.3, 0.05]])
    fitted = np.float64(jax.jit(jax.vmap(fit))(*strengths.T))
    for w, (a, b, c, d) in zip(fitted, strengths, strict=True):
        force = x.T @ (y - x @ w) / 60 - b * w - d * (w - reference)
        sizes = np.linalg.norm(w, axis=0)
        assert (sizes == 0).tolist() == [False, True, False, True, False]
        # What the absolute value cannot balance, the group norm must.
        rest = np.where(w == 0, force - np.clip(force, -a, a), force - a * np.sign(w))
        np.testing.assert_allclose(
            rest[:, sizes > 0], c * w[:, sizes > 0] / sizes[sizes > 0], atol=1e-3
        )
        assert (np.linalg.norm(rest[:, sizes == 0], axis=0) <= c).all()


@jax.jit
def first_adam_step(w, g, rate, strength):
    tx = optim.proximal_adam(rate, jaxreg.group_lasso(strength, axis=()))
    return w + tx.update(g, tx.init(w), w)[0]


@given(st.integers(0, 1000), st.sampled_from([0.01, 1.0, 30.0]))
def test_an_adam_step_on_a_group_is_its_proximal_map_to_second_order(seed, strength):
    rng = np.random.default_rng(seed)
    w, g = rng.normal(size=8), rng.normal(size=8) * 10 ** rng.uniform(-1, 1, 8)
    step = 0.01 / np.maximum(np.abs(g), strength * np.abs(w) / np.linalg.norm(w))
    v, threshold = w - step * g, step * strength
    excess = lambda r: np.linalg.norm(v / (r + threshold)) - 1  # noqa: E731
    r = scipy.optimize.brentq(excess, 0, 100) if excess(0) > 0 else 0
    expected = v * r / (r + threshold)
    moved = np.linalg.norm(w - expected)
    actual = first_adam_step(w, g, 0.01, strength)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=0.05 * moved**2 * (r > 0) + 1e-6)


def test_groups_without_weights_gradients_or_rate_stay_finite():
    zeros, ones = np.zeros(8), np.ones(8)
    for w, g, rate, expected in [
        (zeros, zeros, 0.1, 0),
        (zeros, ones, 0.0, 0),
        (ones, ones, 0.0, 1),
        (ones / 20, zeros, 0.1, 0),
    ]:
        np.testing.assert_array_equal(first_adam_step(w, g, rate, 1.0), expected)
    assert np.isnan(first_adam_step(ones, ones * np.nan, 0.1, 1.0)).all()


def test_a_weight_with_no_gradient_moves_by_at_most_the_rate():
    w = np.float32([[0.5, -0.1], [0.02, 3]])

    @jax.jit
    def moves(s):
        penalties = jaxreg.l1(s), jaxreg.l2(s), jaxreg.group_lasso(s), jaxreg.tie(s, 2 * w)
        txs = [optim.proximal_adam(1e-3, penalty) for penalty in (*penalties, sum(penalties[:3]))]
        return [tx.update(0 * w, tx.init(w), w)[0] * np.sign(w) for tx in txs]

    for strength in (1e-4, 1e3):
        expected = np.broadcast_to(np.reshape([-1, -1, -1, 1, -1], (5, 1, 1)) * 1e-3, (5, 2, 2))
        np.testing.assert_allclose(moves(strength), expected, rtol=0.06)


@pytest.mark.parametrize("nesterov", [False, True])
def test_a_minimiser_stays_put_while_momentum_builds_up(nesterov):
    tx = optim.proximal_sgd(0.1, jaxreg.l1(1.0), 0.9, nesterov)
    assert train(tx, lambda w: (w - 3) ** 2 / 2, np.float32(2), 3) == pytest.approx(2)


SCHEDULE = optax.linear_schedule(0.0, 0.1, 4)
PARAMS = {"kernel": np.float32([[1, -2], [0.05, 3]]), "bias": np.float32([1, -1])}


def wavy(params):
    return sum(jnp.sin(leaf).sum() for leaf in jax.tree.leaves(params))


@pytest.mark.parametrize(
    ("ours", "theirs", "options"),
    [
        (optim.proximal_sgd, optax.sgd, {}),
        (optim.proximal_sgd, optax.sgd, {"momentum": 0.9}),
        (optim.proximal_sgd, optax.sgd, {"momentum": 0.9, "nesterov": True}),
        (optim.proximal_adam, optax.adam, {"b1": 0.8, "b2": 0.9, "eps": 0.1}),
        (optim.proximal_adam, optax.adam, {"b1": 0.0}),
    ],
)
def test_without_strength_it_is_the_optax_optimizer(ours, theirs, options):
    tx = ours(SCHEDULE, jaxreg.l1(0.0) + jaxreg.group_lasso(0.0), **options)
    assert_train_alike(tx, theirs(SCHEDULE, **options), wavy, PARAMS, 8)


def test_narrow_parameters_get_exact_zeros_and_wide_moments():
    tx = optim.proximal_adam(0.1, jaxreg.l1(2.0))
    start = [np.array([[0.3, -0.7]], dtype) for dtype in (jnp.bfloat16, jnp.float16)]
    loss = lambda params: sum(jnp.float32(wavy(w)) for w in params)  # noqa: E731
    assert [w.tolist() for w in train(tx, loss, start, 20)] == [[[0, 0]]] * 2
    moments = jax.tree.leaves(jax.eval_shape(tx.init, start).moments)
    assert [moment.dtype for moment in moments] == [np.float32] * 4


L1 = jaxreg.l1(0.1)
OVERLAPPING = jaxreg.group_lasso(0.1) + jaxreg.group_lasso(SCHEDULE, axis=0)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: optim.proximal_adam(0.1, OVERLAPPING).init(PARAMS), ValueError, "no exact"),
        (lambda: optim.proximal_sgd(L1, 0.1), TypeError, "penalty must be a Penalty"),
        (lambda: optim.proximal_sgd(0.1, L1, nesterov=True), ValueError, "needs momentum"),
        (lambda: optim.proximal_sgd(0.1, L1, 1.5), ValueError, "momentum must be in"),
        (lambda: optim.proximal_adam(0.1, L1, b2=1.0), ValueError, "b2 must be below 1"),
        (lambda: optim.proximal_adam(0.1, L1, eps=0.0), ValueError, "eps must be in"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
