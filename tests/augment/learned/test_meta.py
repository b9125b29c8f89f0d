import dataclasses

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.flatten_util import ravel_pytree
from scipy.special import expit

import jaxreg
from jaxreg import augment
from jaxreg.augment import translate

KEY, RNG = jax.random.key(0), np.random.default_rng(0)
BATCH, VALIDATION = ((RNG.uniform(0.2, 0.8, (6, 4, 4, 1)), RNG.normal(size=6)) for _ in range(2))
WEIGHTS = RNG.normal(size=(16, 3)) / 4, RNG.normal(size=3)
MAGNITUDES = augment.Magnitudes(rotate=30, translate_x=0.2, zoom=0.3, brightness=0.3)


def loss(key, params, images, targets):
    hidden = jaxreg.dropout(key, jnp.tanh(images.reshape(len(images), -1) @ params[0]), 0.1)
    return ((hidden @ params[1] - targets) ** 2).mean()


def network(key, params, images):
    return images + jnp.tanh(params[0] * images + params[1] * jax.random.normal(key, images.shape))


def critic(params, images, labels):
    return (params * images).sum((1, 2, 3))


REALISM = {"discriminator": critic, "discriminator_optimizer": optax.sgd(0.1), "realism": 0.3}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("transform", "params", "optimizer", "options", "rtol"),
    [
        (network, np.array([0.3, 0.2]), optax.sgd(0.1, momentum=0.9), {}, 1e-6),
        (network, np.array([0.3, 0.2]), optax.adamw(0.05), REALISM, 1e-6),
        # Random ranges are float32 whatever the images are, which limits the differences.
        (MAGNITUDES, dict.fromkeys(MAGNITUDES.limits, 0.0), optax.sgd(0.1), {}, 5e-3),
    ],
    ids=["network, momentum", "network, adamw, realism", "magnitudes, sgd"],
)
def test_hypergradient_matches_finite_differences(transform, params, optimizer, options, rtol):
    with jax.enable_x64():
        learner = augment.MetaLearner(transform, loss, optax.sgd(1.0), optimizer, **options)
        update = jax.jit(lambda state: learner.update(KEY, state, BATCH, VALIDATION))
        state = learner.init(params, WEIGHTS, 0.1 if options else None)
        state = update(state)[0]  # So that the optimizer has moments.
        start, unravel = ravel_pytree(state.transform)

        def objective(flat):
            """From the classifier that a real step leaves behind."""
            new, losses = update(state._replace(transform=unravel(flat)))
            after = loss(jax.random.split(KEY, 3)[2], new.classifier, *VALIDATION)
            return float(after + 0.3 * losses.get("realism", 0))

        step = min(rtol, 1e-3)
        moves = step * np.eye(len(start))
        expected = [(objective(start + h) - objective(start - h)) / (2 * step) for h in moves]
        value, gradient = jax.jit(learner.hypergradient)(KEY, state, BATCH, VALIDATION)
        assert value == pytest.approx(objective(start))
        assert np.abs(expected).min() > 1e-5
        np.testing.assert_allclose(ravel_pytree(gradient)[0], expected, rtol=rtol)
        moved = start - ravel_pytree(update(state)[0].transform)[0]
        np.testing.assert_allclose(moved, expected, rtol=rtol)


def test_a_longer_lookahead_matches_its_closed_form():
    """After n steps at rate r from 0, toward data at a, the weight is a (1 - (1 - r)^n)."""
    learner = augment.MetaLearner(
        lambda key, a, x: x + a,
        lambda key, w, x, y: ((x - w) ** 2).mean() / 2,
        optax.sgd(1.0),
        optax.sgd(0.25),
        lookahead=5,
    )
    batch, validation = (np.zeros(4), np.zeros(4)), (np.ones(4), np.zeros(4))
    state, _ = jax.jit(learner.update)(KEY, learner.init(2.0, 0.0), batch, validation)
    share = 1 - 0.75**5
    assert state.transform == pytest.approx(2 - share * (2 * share - 1))
    assert state.classifier == pytest.approx(0.5)  # It keeps the first step only.


@pytest.mark.parametrize(
    "optimizer",
    [optax.sgd(0.1), optax.chain(optax.clip_by_global_norm(1.0), optax.adam(0.1))],
    ids=["sgd", "clipped adam"],
)
def test_a_weight_with_no_gradient_spoils_nothing(optimizer):
    def squares(key, w, x, y):
        return ((x @ w - y) ** 2).mean() / 2

    learner = augment.MetaLearner(lambda key, a, x: x + a, squares, optax.sgd(1.0), optimizer)
    batch, validation = (np.float32([[1, 0]]), np.ones(1)), (np.float32([[1, 1]]), np.ones(1))
    state = learner.init(np.zeros(2), np.zeros(2))
    new, _ = jax.jit(learner.update)(KEY, state, batch, validation)
    np.testing.assert_allclose(new.classifier, [0.1, 0], rtol=1e-4, atol=0)
    # Under SGD, w' = 0.1 (x + a), so each entry of the hypergradient is 0.1 (0.1 - 1).
    assert np.isfinite(new.transform).all()
    assert new.transform[1] >= 0.09 - 1e-6


@pytest.mark.slow
def test_magnitudes_find_the_variation_that_the_validation_data_have():
    images = np.zeros((32, 5, 5, 1), np.float32)
    images[:, 2, 2] = 1
    moved = translate(images, x=np.linspace(-1.5, 1.5, 32))
    transform = augment.Magnitudes(translate_x=0.6, translate_y=0.6)
    learner = augment.MetaLearner(
        transform, lambda key, w, x, y: ((x - w) ** 2).sum() / 64, optax.adam(0.03), optax.sgd(0.5)
    )

    def step(state, key):
        return learner.update(key, state, (images, np.zeros(32)), (moved, np.zeros(32)))

    start = learner.init(transform.init(), images[:1])
    found = transform.ranges(jax.lax.scan(step, start, jax.random.split(KEY, 400))[0].transform)
    assert found["translate_x"] == pytest.approx(1.5 / 5, abs=0.04)
    assert found["translate_y"] < 0.03


def test_realism_keeps_the_images_near_the_real_ones():
    x, labels = np.random.default_rng(0).normal(size=(64, 1, 1, 1)), np.zeros(64)

    @jax.vmap
    def shift(realism):
        learner = augment.MetaLearner(
            lambda key, a, x: x + a,
            lambda key, w, x, y: ((x - w) ** 2).mean() / 2,
            optax.sgd(0.05),
            optax.sgd(0.5),
            **REALISM | {"realism": realism},
        )

        def step(state, _):
            return learner.update(KEY, state, (x, labels), (x + 2, labels))

        return jax.lax.scan(step, learner.init(0.0, 0.0, 0.0), length=500)[0].transform

    free, held = shift(np.float32([0, 10]))
    assert free == pytest.approx(2, abs=0.01)
    assert 0 < held < 0.5


def test_the_discriminator_learns_real_from_transformed_and_validation_has_its_own_loss():
    learner = augment.MetaLearner(
        lambda key, a, x: a * x,
        loss,
        optax.sgd(1.0),
        optax.sgd(0.1),
        validation_loss=lambda key, w, x, y: x.mean(),
        **REALISM,
    )
    state, losses = jax.jit(learner.update)(KEY, learner.init(2.0, WEIGHTS, 0.1), BATCH, VALIDATION)
    total = BATCH[0].sum((1, 2, 3))
    slope = (2 * total * expit(0.2 * total) - total * expit(-0.1 * total)).mean()
    assert state.discriminator == pytest.approx(0.1 - 0.1 * slope, rel=1e-5)
    assert losses["validation"] == pytest.approx(VALIDATION[0].mean())


@pytest.mark.slow
def test_every_magnitude_has_a_gradient_and_vanishes_at_zero():
    names = "rotate translate_x translate_y zoom shear_x shear_y brightness contrast saturation hue"
    transform = augment.Magnitudes(**dict.fromkeys(names.split(), 0.5))
    images = np.random.default_rng(0).random((2, 4, 4, 3))
    change = jax.jit(
        jax.value_and_grad(lambda p: ((transform(KEY, p, images) - images) ** 2).sum())
    )
    assert all(abs(slope) > 1e-6 for slope in change(transform.init())[1].values())
    assert change(transform.init(1e-9))[0] < 1e-9
    chex.assert_trees_all_close(
        transform.ranges(transform.init(0.2)), dict.fromkeys(names.split(), 0.1)
    )


def update(batch=BATCH, **changes):
    learner = augment.MetaLearner(network, loss, optax.sgd(1.0), optax.sgd(1.0))
    learner = dataclasses.replace(learner, **changes)
    return jax.eval_shape(learner.update, KEY, learner.init(np.ones(2), WEIGHTS), batch, VALIDATION)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: update(BATCH[0]), "batch must be a pair"),
        (lambda: update((BATCH[0], BATCH[1][:2])), "each of 6 examples"),
        (lambda: update(transform=lambda key, a, x: x[0]), "transform must return the shape"),
        (lambda: update(discriminator=critic), "discriminator_optimizer must be"),
        (lambda: update(**REALISM), "discriminator_params must be given"),
        (augment.Magnitudes, "needs an operation"),
        (lambda: augment.Magnitudes(posterize=4), "must be one of 'rotate'"),
        (lambda: augment.Magnitudes(translate_x=4), r"translate_x must be in \(0, 1\]"),
        (lambda: MAGNITUDES.init(0), "share must be"),
        (lambda: MAGNITUDES.ranges({"rotate": 0.0}), "params must be a dict"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
