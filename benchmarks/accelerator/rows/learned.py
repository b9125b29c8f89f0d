"""Learned augmentation: the operations on codes, scores and batches."""

import jax
import jax.numpy as jnp

from benchmarks.accelerator.row import Budget, Row, images, integers, key, normal
from jaxreg import augment

CODES, SCORES, NEIGHBORS = (8192, 1024), (512, 64, 64), 10


def feature_noise(key, x):
    spread = x.astype(jnp.float32).std(0)
    return (x + 0.5 * spread * jax.random.normal(key, x.shape)).astype(x.dtype)


def feature_interpolate(key, x, neighbors):
    slots = jax.random.randint(key, (len(x), 1, 1), 0, NEIGHBORS)
    return x + 0.5 * (jnp.take_along_axis(neighbors, slots, 1)[:, 0] - x)


def mix_generated(key, real, generated):
    return jnp.where(jax.random.bernoulli(key, 0.5, (len(real), 1, 1, 1)), generated, real)


def class_neighbors(x, labels):
    distances = (x**2).sum(1) - 2 * jnp.matmul(x, x.T, precision="highest")
    allowed = (labels[:, None] == labels) & ~jnp.eye(len(x), dtype=bool)
    return jax.lax.top_k(jnp.where(allowed, -distances, -jnp.inf), NEIGHBORS)[1]


def discriminator_loss(real, fake):
    return jax.nn.softplus(-real.astype(jnp.float32)) + jax.nn.softplus(fake.astype(jnp.float32))


ROWS = [
    Row(
        "augment.feature_noise",
        augment.feature_noise,
        feature_noise,
        lambda: (key(), normal(CODES)),
        wrt=(1,),
        budget=Budget(1.01, why="it counts the finite values of each feature"),
    ),
    Row(
        "augment.feature_interpolate",
        augment.feature_interpolate,
        feature_interpolate,
        lambda: (key(), normal(CODES), normal((CODES[0], NEIGHBORS, CODES[1]), seed=2)),
        wrt=(1,),
        covers=("augment.feature_extrapolate",),
    ),
    Row(
        "augment.mix_generated",
        augment.mix_generated,
        mix_generated,
        lambda: (key(), images(), images(seed=4)),
    ),
    Row(
        "augment.class_neighbors",
        augment.class_neighbors,
        class_neighbors,
        lambda: (normal((8192, 64), jnp.float32), integers((8192,), 10)),
        budget=Budget(1.06, why="it searches in chunks, with a fourteenth of the temporaries"),
    ),
    Row(
        "augment.discriminator_loss",
        augment.discriminator_loss,
        discriminator_loss,
        lambda: (normal(SCORES), normal(SCORES, seed=2)),
        wrt=(0, 1),
        covers=("augment.generator_loss",),
    ),
]
