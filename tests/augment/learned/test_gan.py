import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from jaxreg import augment

KEY, LABELS = jax.random.key(0), np.array([0, 1, 1, 0])
GAN = augment.ConditionalGAN(
    lambda w, noise, labels: w[labels],
    lambda v, x, labels: x @ v,
    optax.sgd(0.1),
    optax.sgd(0.2),
    latent_size=3,
)


def test_losses_match_their_definitions():
    real, fake = np.random.default_rng(0).normal(size=(2, 9)) * 2
    expected = {
        "logistic": (-np.log(expit(real) * (1 - expit(fake))), -np.log(expit(fake))),
        "hinge": (-np.minimum(0, real - 1) - np.minimum(0, -1 - fake), -fake),
        "least_squares": (((1 - real) ** 2 + fake**2) / 2, (1 - fake) ** 2 / 2),
    }
    for kind, pair in expected.items():
        ours = (
            augment.discriminator_loss(real, fake, kind=kind),
            augment.generator_loss(fake, kind=kind),
        )
        np.testing.assert_allclose(ours, pair, atol=1e-5)
    assert jax.value_and_grad(augment.generator_loss)(-1e4) == (1e4, -1)


@pytest.mark.parametrize(("r1", "gain"), [(0, 1), (0.7, 2)])
def test_an_update_matches_one_worked_by_hand(r1, gain):
    rng = np.random.default_rng(0)
    x, w, v = rng.normal(size=(4, 2)), rng.normal(size=(2, 2)), rng.normal(size=2)
    gan = dataclasses.replace(GAN, r1=r1, transform=None if gain == 1 else lambda key, x: gain * x)
    state, losses = jax.jit(gan.update, donate_argnums=1)(KEY, gan.init(w, v), x, LABELS)

    real, fake = gain * x, gain * w[LABELS]
    new_v = v - 0.2 * ((expit(fake @ v) @ fake - expit(-real @ v) @ real) / 4 + r1 * v)
    new_w = w + 0.1 * gain * np.outer(expit(-gain * w @ new_v), new_v) / 2
    np.testing.assert_allclose(state.discriminator, new_v, atol=1e-5)
    np.testing.assert_allclose(state.generator, new_w, atol=1e-5)
    np.testing.assert_allclose(state.average, new_w, atol=1e-5)
    assert losses["generator"] == pytest.approx(-np.log(expit(fake @ new_v)).mean(), rel=1e-5)


@pytest.mark.slow
def test_it_learns_each_class_and_samples_from_the_average():
    centres = np.float32([[0.5, -0.5], [-0.5, 0.25]])
    labels = np.arange(256) % 2
    noise = np.random.default_rng(0).normal(size=(128, 2, 2))
    x = (centres + 0.5 * (noise - noise.mean(0)) / noise.std(0)).reshape(256, 2)
    gan = augment.ConditionalGAN(
        lambda w, noise, labels: w[0, labels] + w[1, labels] * noise,
        lambda v, x, labels: (v[0, labels] * x + v[1, labels] * x**2 + v[2, labels]).sum(1),
        optax.adam(0.01, b1=0.0),
        optax.adam(0.01, b1=0.0),
        latent_size=2,
        r1=0.01,
    )

    def step(state, key):
        return gan.update(key, state, x, labels)[0], state.generator

    start = gan.init(jnp.ones((2, 2, 2)), jnp.zeros((3, 2, 2)))
    state, history = jax.lax.scan(step, start, jax.random.split(KEY, 1500))
    samples = np.asarray(
        gan.sample(KEY, state._replace(generator=None), np.tile(labels, 20))
    ).reshape(-1, 2, 2)
    np.testing.assert_allclose(samples.mean(0), centres, atol=0.1)
    np.testing.assert_allclose(samples.std(0), 0.5, atol=0.15)
    weights = 0.01 * 0.99 ** np.arange(1499)[::-1]
    expected = np.tensordot(weights, np.concatenate([history[2:], state.generator[None]]), 1)
    np.testing.assert_allclose(state.average, expected, atol=1e-4)


@jax.jit
def mixes(share):
    real, made = (
        (np.zeros((10, 2)), np.zeros(10, int)),
        (np.full((10, 2), np.nan), np.ones(10, int)),
    )
    keys = jax.random.split(KEY, 4000)
    return jax.vmap(lambda key: augment.mix_generated(key, real, made, share))(keys)


@given(st.sampled_from([0.0, 0.03, 0.3, 1.0]) | st.floats(0, 1))
def test_the_share_is_exact_and_labels_follow(share):
    images, labels = map(np.asarray, mixes(share))
    assert (np.isnan(images) == labels[..., None]).all()
    assert (np.abs(labels.sum(1) - 10 * share) < 1).all()
    assert labels.mean() == pytest.approx(share, abs=0.003)
    np.testing.assert_allclose(labels.mean(0), share, atol=0.035)


X = np.ones((4, 2), np.float32)


def update(images=X, labels=LABELS, **changes):
    gan = dataclasses.replace(GAN, **changes)
    return jax.eval_shape(gan.update, KEY, gan.init(X[:2], X[0]), images, labels)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: update(X.astype(np.uint8)), "images must hold real floats"),
        (lambda: update(X[..., None]), "generator must return the shape"),
        (lambda: update(labels=LABELS[:3]), "each of 4 examples"),
        (lambda: update(discriminator=lambda v, x, y: x.sum()), "Leave out any mean"),
        (lambda: update(generator_optimizer=optax.adam), "must be an optax optimizer"),
        (lambda: update(generator={}), "generator must be a function"),
        (lambda: update(kind="wasserstein"), "kind must be one of"),
        (lambda: GAN.sample(KEY, GAN.init(X, X), 3), "jnp.full"),
        (lambda: augment.discriminator_loss(X[:, 0], X[:, :1]), "shape of real_scores"),
        (lambda: augment.mix_generated(KEY, X.astype(np.uint8), X), "scales may differ"),
        (lambda: augment.mix_generated(KEY, X, X[:2]), "for each row"),
        (lambda: augment.mix_generated(KEY, (X, X[0]), (X, X[0])), "same first axis"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
