"""Learns to augment 100 digits from the validation loss: python -m examples.learned.meta

The learner trains on half of the 100 and validates on the other half, so it sees no label that the
baselines lack. A fresh classifier then trains on all 100, with the learned transform.
"""

import functools

import flax.linen as nn
import jax
import numpy as np
import optax

from examples.learned import digits
from jaxreg import augment

MAGNITUDES = augment.Magnitudes(
    rotate=40, translate_x=0.2, translate_y=0.2, zoom=0.4, shear_x=0.6, contrast=0.8
)


class Augmenter(nn.Module):
    """Adds to each image a change that depends on it and on noise."""

    @nn.compact
    def __call__(self, key, images):
        change = digits.MLP(64, (64,))(images, jax.random.normal(key, (len(images), 16)))
        return images + 0.5 * nn.tanh(change).reshape(images.shape)


def network(key, params, images):
    return Augmenter().apply(params, key, images)


def learner(transform, rate, **options):
    tx = optax.chain(optax.clip_by_global_norm(1.0), optax.adam(rate))
    return augment.MetaLearner(transform, digits.cross_entropy, tx, optax.sgd(0.3), **options)


LEARNERS = {
    "magnitudes": learner(MAGNITUDES, 1e-2),
    "magnitudes, 40 ahead": learner(MAGNITUDES, 1e-2, lookahead=40),
    "network": learner(network, 1e-3),
    "network with realism": learner(
        network,
        1e-3,
        discriminator=digits.Discriminator().apply,
        discriminator_optimizer=optax.adam(1e-3, b1=0.5),
    ),
}


@functools.partial(jax.jit, static_argnames=("learner", "steps"))
def learn(key, images, labels, learner, steps):
    keys = jax.random.split(key, 4)
    state = learner.init(
        Augmenter().init(keys[0], key, images)
        if learner.transform is network
        else MAGNITUDES.init(),
        digits.CLASSIFIER.init(keys[1], images),
        learner.discriminator and digits.Discriminator().init(keys[2], images, labels),
    )

    def step(key, state, rows):
        batch = images[::2][rows], labels[::2][rows]
        return learner.update(key, state, batch, (images[1::2], labels[1::2]))[0]

    steps //= 1 + learner.lookahead // 10  # Those that look far ahead are slow.
    return digits.loop(keys[3], step, state, steps, rows=50).transform


def apply(transform, key, params, share, rows, images, labels):
    transform_key, mix_key = jax.random.split(key)
    return augment.mix_generated(mix_key, images, transform(transform_key, params, images), share)


def main(argv=None):
    arguments = digits.parse(argv, __doc__, "meta.png")
    splits = digits.splits(arguments)
    arms, pictures = {}, {"real": splits[0].train[0][::10]}
    for name, learner in LEARNERS.items():
        learned = digits.learn_on_each(learn, splits, learner, arguments.learn_steps)
        arms[name] = functools.partial(apply, learner.transform), [0.25, 0.5, 1.0], learned
        pictures[name] = jax.jit(learner.transform)(jax.random.key(0), learned[0], pictures["real"])
    digits.draw(pictures, arguments.output)

    for arm in (name for name in arms if "magnitudes" in name):
        ranges = [MAGNITUDES.ranges(params) for params in arms[arm][2]]
        for name, start in MAGNITUDES.ranges(MAGNITUDES.init()).items():
            print(f"{arm}: {name} from {start:.2f} to", np.round([r[name] for r in ranges], 2))
    return digits.compare(arms, splits, arguments.steps), pictures


if __name__ == "__main__":
    main()
