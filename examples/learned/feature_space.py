"""Augments 100 digits in an autoencoder's latent space: python -m examples.learned.feature_space"""

import functools

import jax
import numpy as np

import jaxreg
from examples.learned import digits
from jaxreg import augment

ENCODER, DECODER = digits.MLP(32), digits.MLP(64)


def decode(params, codes):
    return jax.nn.sigmoid(DECODER.apply(params, codes)).reshape(-1, 8, 8, 1)


@functools.partial(jax.jit, static_argnames="steps")
def learn(key, images, labels, steps):
    """A denoising autoencoder's decoder, the training set's codes, and each one's neighbours."""
    encoder_key, decoder_key, key = jax.random.split(key, 3)

    def loss(key, params, rows):
        codes = ENCODER.apply(params[0], jaxreg.gaussian_noise(key, images[rows], 0.2))
        return ((decode(params[1], codes) - images[rows]) ** 2).mean()

    params = ENCODER.init(encoder_key, images), DECODER.init(decoder_key, np.zeros((1, 32)))
    encoder, decoder = digits.minimize(key, loss, params, 5e-3, steps)
    codes = ENCODER.apply(encoder, images)
    return decoder, codes, augment.class_neighbors(codes, labels, k=5)


def noise(key, learned, strength, rows, *_):
    decoder, codes, _ = learned
    return decode(decoder, augment.feature_noise(key, codes[rows], strength, stddev=codes.std(0)))


def along(move, key, learned, amount, rows, *_):
    decoder, codes, neighbors = learned
    return decode(decoder, move(key, codes[rows], codes[neighbors[rows]], amount))


METHODS = {
    "noise": (noise, [0.5, 1.0, 1.5]),
    "interpolation": (functools.partial(along, augment.feature_interpolate), [0.1, 0.25, 0.5]),
    "extrapolation": (functools.partial(along, augment.feature_extrapolate), [0.25, 0.5, 1.0]),
}


def main(argv=None):
    arguments = digits.parse(argv, __doc__, "feature_space.png")
    splits = digits.splits(arguments)
    learned = digits.learn_on_each(learn, splits, arguments.learn_steps)

    key, rows = jax.random.key(0), np.arange(0, 100, 10)
    pictures = {"real": splits[0].train[0][rows], "decoded": noise(key, learned[0], 0.0, rows)}
    for name, (make, _) in METHODS.items():
        pictures[f"{name} 0.5"] = make(key, learned[0], 0.5, rows)
    digits.draw(pictures, arguments.output)

    arms = {name: (*method, learned) for name, method in METHODS.items()}
    return digits.compare(arms, splits, arguments.steps), pictures


if __name__ == "__main__":
    main()
