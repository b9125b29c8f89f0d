"""The results of docs/known-results.md, each against a closed form in NumPy float64."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxreg
from jaxreg import optim

RNG = np.random.default_rng(0)
# Correlated features on unequal scales, so that one kind of ridge cannot pass for another.
X = (RNG.normal(size=(40, 4)) + 0.5 * RNG.normal(size=(40, 1))) * [2, 1, 0.5, 0.25]
Y = X @ [1, -2, 3, -4] + RNG.normal(size=40)
H, B = X.T @ X / len(X), X.T @ Y / len(X)


def ridge(strengths):
    return np.linalg.solve(H + strengths * np.eye(4), B)


def loss(w):
    return ((jnp.asarray(X) @ w - Y) ** 2).mean() / 2


def distance(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def fit_to_noisy_copies(noise, knob, copies=10_000):
    noisy = jax.jit(noise)(jax.random.key(0), np.tile(X, (copies, 1)), knob)
    return np.linalg.lstsq(np.asarray(noisy, np.float64), np.tile(Y, copies), rcond=None)[0]


def path(tx, start, steps):
    def step(carry, _):
        w, state = carry
        updates, state = tx.update(jax.grad(loss)(w), state, w)
        w = optax.apply_updates(w, updates)
        return (w, state), w

    scan = jax.jit(lambda w: jax.lax.scan(step, (w, tx.init(w)), length=steps)[1])
    return np.asarray(scan(np.full(4, start)), np.float64)


@pytest.mark.parametrize("stddev", [0.3, 0.7])
def test_gaussian_input_noise_is_ridge(stddev):
    w = fit_to_noisy_copies(jaxreg.gaussian_noise, stddev)
    penalized = optax.chain(optim.add_penalty(jaxreg.l2(stddev**2)), optax.sgd(0.2))
    assert distance(w, ridge(stddev**2)) < 0.01
    assert distance(path(penalized, 0.0, 1000)[-1], ridge(stddev**2)) < 1e-4
    assert distance(w, ridge(stddev)) > 0.1


@pytest.mark.parametrize("rate", [0.2, 0.5])
def test_dropout_is_ridge_scaled_by_each_feature(rate):
    odds = rate / (1 - rate)
    expected = ridge(odds * np.diag(H))
    for dropout in (jaxreg.dropout, jaxreg.gaussian_dropout):
        assert distance(fit_to_noisy_copies(dropout, rate), expected) < 0.01
    assert distance(ridge(odds), expected) > 0.2


def test_early_stopping_follows_the_ridge_path():
    rate = 0.01
    curvatures, directions = np.linalg.eigh(H)

    def step(w, _):
        w = w - rate * jax.grad(loss)(w)
        return w, loss(w)

    @jax.jit
    def stopped(steps):
        return jaxreg.stop_after(steps).run(step, jnp.zeros(4), max_steps=5000).state.best_params

    def kept(w):
        return (directions.T @ np.asarray(w, np.float64)) / (directions.T @ ridge(0))

    for steps in (30, 100, 300, 1000, 3000):
        w = stopped(steps)
        np.testing.assert_allclose(kept(w), 1 - (1 - rate * curvatures) ** steps, atol=1e-3)
        # 1 - exp(-u) and u / (1 + u) differ by at most 0.204; finite steps add a little.
        assert np.abs(kept(w) - kept(ridge(1 / (rate * steps)))).max() < 0.21
    assert kept(stopped(30)).min() < 0.05 < 0.75 < kept(w).min()


def test_l2_is_weight_decay_under_sgd():
    rate, strength = 0.1, 0.5
    w, decayed = np.ones(4), []
    for _ in range(50):
        w = (1 - rate * strength) * w - rate * (H @ w - B)
        decayed.append(w)
    coupled = optax.chain(optim.add_penalty(jaxreg.l2(strength)), optax.sgd(rate))
    np.testing.assert_allclose(path(coupled, 1.0, 50), decayed, atol=1e-5)


def test_l2_is_not_weight_decay_under_adam():
    strength = 0.5
    decay = optim.add_penalty(jaxreg.l2(strength))

    def both(rate, steps):
        adam, scale = optax.scale_by_adam(b2=0.9), optax.scale_by_learning_rate(rate)
        orders = (decay, adam, scale), (adam, decay, scale)
        return [path(optax.chain(*order), 1.0, steps)[-1] for order in orders]

    # Adam's first step is the sign of whatever it is given.
    coupled, decoupled = both(0.1, 1)
    gradient = H.sum(1) - B
    np.testing.assert_allclose(coupled, 1 - 0.1 * np.sign(gradient + strength), atol=1e-5)
    np.testing.assert_allclose(decoupled, 1 - 0.1 * (np.sign(gradient) + strength), atol=1e-5)

    # L2 ends at ridge. Decay ends at the least loss with no weight beyond 1 / strength.
    coupled, decoupled = both(optax.cosine_decay_schedule(0.1, 3000), 3000)
    boxed = np.zeros(4)
    for _ in range(5000):
        boxed = np.clip(boxed - 0.1 * (H @ boxed - B), -1 / strength, 1 / strength)
    assert distance(coupled, ridge(strength)) < 1e-3
    assert distance(decoupled, boxed) < 0.02
    assert distance(decoupled, coupled) > 0.5


def test_batch_norm_ignores_the_scale_of_the_weights():
    scale = np.array([0.1, 2, 30])
    weights = np.random.default_rng(1).normal(size=(4, 3))

    @jax.jit
    def forward(weights, epsilon=1e-12):
        return jaxreg.batch_norm(X @ weights, jaxreg.BatchStats.init(3), epsilon=epsilon)[0]

    z = X @ weights
    np.testing.assert_allclose(forward(scale * weights), (z - z.mean(0)) / z.std(0), atol=1e-5)
    # Epsilon alone breaks the invariance.
    expected = (z - z.mean(0)) / np.sqrt(z.var(0) + 0.1 / scale**2)
    np.testing.assert_allclose(forward(scale * weights, 0.1), expected, atol=1e-5)

    gradient = jax.jit(jax.grad(lambda weights: jnp.sin(forward(weights) + Y[:, None]).mean()))
    plain = np.asarray(gradient(weights))
    assert np.linalg.norm(plain, axis=0).min() > 1e-3
    np.testing.assert_allclose(gradient(scale * weights) * scale, plain, atol=1e-6)
    np.testing.assert_allclose((plain * weights).sum(0), 0, atol=1e-6)
