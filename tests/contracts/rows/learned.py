import functools

import jax.numpy as jnp
import numpy as np
import optax

from jaxreg import augment
from tests.contracts.row import Row, not_numeric

row = functools.partial(Row, shape=(4, 6), bad_knobs=(-1,))
LABELS = np.array([0, 1, 1, 0])


def moving(name, golden):
    def call(key, x, knob):
        return getattr(augment, name)(key, x, jnp.stack([x**2, 1 - x], 1), knob)

    return row(f"augment.{name}", call, knob=0.4, golden=golden)


def neighbors(key, x, _):
    return x * augment.class_neighbors(x, LABELS // 2, 2)[:, :1].astype(x.dtype)


def wide(x):
    return np.float64 if x.dtype == np.float64 else np.float32


def score(params, x, labels):
    return (params.astype(x.dtype) * x).sum(1)


def gan(r1=0.1, dtype=np.float32):
    def generator(params, noise, labels):
        return params * noise.astype(params.dtype)

    tx = optax.sgd(0.5, momentum=0.5)
    model = augment.ConditionalGAN(generator, score, tx, tx, latent_size=6, r1=r1)
    return model, model.init(*np.array([1, 0.5], dtype))


def train_gan(key, x, r1):
    model, state = gan(r1, wide(x))
    state, _ = model.update(key, state, x, (x[:, 0] > 0).astype(np.int32))
    return x * model.sample(key, state, LABELS).astype(x.dtype)


def meta(realism=0.1, dtype=np.float32):
    def transform(key, params, x):
        return augment.feature_noise(key, x, params, stddev=1.0)

    def loss(key, params, x, labels):
        return ((x.astype(dtype) - params) ** 2).mean()

    tx = optax.sgd(0.5, momentum=0.5)
    learner = augment.MetaLearner(
        transform, loss, tx, tx, discriminator=score, discriminator_optimizer=tx, realism=realism
    )
    return learner, learner.init(*np.array([1, 0.2, 0.5], dtype))


def train_meta(key, x, realism):
    learner, state = meta(realism, wide(x))
    state, _ = learner.update(key, state, (x, LABELS), (x**2, LABELS))
    return x * state.transform.astype(x.dtype)


def magnitudes(key, x, limit):
    transform = augment.Magnitudes(rotate=limit, brightness=0.3)
    return transform(key, transform.init(), x)


def noise(key, x, strength):
    return augment.feature_noise(key, x, strength, stddev=np.arange(6))


def mix(key, x, share):
    return augment.mix_generated(key, x, x**2, share)


ROWS = [
    row("augment.feature_noise", noise, knob=0.4, golden=-6.2243),
    row(
        "augment.feature_noise[batch]",
        augment.feature_noise,
        knob=0.4,
        golden=-0.9396,
        collectives=2,
    ),
    moving("feature_interpolate", -0.7685),
    moving("feature_extrapolate", -0.5780),
    row("augment.class_neighbors", neighbors, collectives=None),
    row(
        "augment.discriminator_loss",
        lambda _, x, __: augment.discriminator_loss(x, -x),
        widens=True,
    ),
    row("augment.generator_loss", lambda _, x, __: augment.generator_loss(x), widens=True),
    row("augment.mix_generated", mix, shape=(64, 6), knob=0.5, bad_knobs=(-1, 2), golden=-4.2251),
    row("augment.ConditionalGAN", train_gan, knob=0.4, golden=-2.9160, collectives=None),
    row("augment.MetaLearner", train_meta, knob=0.4, golden=-0.6313, collectives=None),
    row("augment.Magnitudes", magnitudes, shape=(4, 6, 6, 3), knob=60.0, golden=-3.3579),
    not_numeric("augment.GANState", "held by the row of ConditionalGAN", lambda: gan()[1]),
    not_numeric("augment.MetaState", "held by the row of MetaLearner", lambda: meta()[1]),
]
