"""Mixes a conditional GAN's digits into the 100 it learned from: python -m examples.learned.gan"""

import functools

import flax.linen as nn
import jax
import numpy as np
import optax

from examples.learned import digits
from jaxreg import augment

LATENT = 16


class Generator(nn.Module):
    @nn.compact
    def __call__(self, noise, labels):
        pixels = digits.MLP(64, (128,))(
            noise, nn.Embed(10, 16, embedding_init=nn.initializers.normal(1))(labels)
        )
        return nn.sigmoid(pixels).reshape(-1, 8, 8, 1)


GAN = augment.ConditionalGAN(
    Generator().apply,
    digits.Discriminator().apply,
    optax.adam(2e-3, b1=0.5),
    optax.adam(2e-3, b1=0.5),
    latent_size=LATENT,
    r1=0.1,
    transform=functools.partial(augment.random_affine, max_translate=0.05),
)


@functools.partial(jax.jit, static_argnames="steps")
def learn(key, images, labels, steps):
    generator_key, discriminator_key, key = jax.random.split(key, 3)
    state = GAN.init(
        Generator().init(generator_key, np.zeros((1, LATENT)), labels[:1]),
        digits.Discriminator().init(discriminator_key, images, labels),
    )

    def step(key, state, rows):
        return GAN.update(key, state, images[rows], labels[rows])[0]

    return digits.loop(key, step, state, steps)


def mix(key, state, share, rows, images, labels):
    sample_key, mix_key = jax.random.split(key)
    return augment.mix_generated(mix_key, images, GAN.sample(sample_key, state, labels), share)


def main(argv=None):
    arguments = digits.parse(argv, __doc__, "gan.png")
    splits = digits.splits(arguments)
    states = digits.learn_on_each(learn, splits, arguments.learn_steps)

    pictures = {"real": splits[0].train[0][::10]}
    for seed in range(4):
        pictures[f"sample {seed + 1}"] = GAN.sample(jax.random.key(seed), states[0], np.arange(10))
    digits.draw(pictures, arguments.output)

    arms = {"GAN": (mix, [0.25, 0.5, 0.9], states)}
    return digits.compare(arms, splits, arguments.steps), pictures


if __name__ == "__main__":
    main()
