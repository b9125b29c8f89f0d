"""What the examples of learned augmentation share: the data, the classifier and the baselines."""

import argparse
import itertools
from typing import NamedTuple

import flax.linen as nn
import jax
import matplotlib.pyplot as plt
import numpy as np
import optax
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import jaxreg
from jaxreg import augment

BATCH = 50
RATES = (3e-3, 1e-2, 3e-2)
LENGTHS = (100, 400, 1600)
SEARCH_SEEDS = 2


class Split(NamedTuple):
    """Each part is (images, labels)."""

    train: tuple
    validation: tuple
    test: tuple


class MLP(nn.Module):
    outputs: int
    hidden: tuple = (128,)

    @nn.compact
    def __call__(self, *inputs):
        x = jax.numpy.concatenate([part.reshape(len(part), -1) for part in inputs], 1)
        for width in self.hidden:
            x = nn.leaky_relu(nn.Dense(width)(x), 0.1)
        return nn.Dense(self.outputs)(x)


class Discriminator(nn.Module):
    """A score for each class, of which the label picks one."""

    @nn.compact
    def __call__(self, images, labels):
        return (MLP(10)(2 * images - 1) * jax.nn.one_hot(labels, 10)).sum(1)


CLASSIFIER = MLP(10)


def parse(argv, description, output):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--steps", type=int, nargs="+", default=LENGTHS, help="the classifier's lengths to try"
    )
    parser.add_argument("--learn-steps", type=int, default=2000, help="of the augmentation")
    parser.add_argument("--seeds", type=int, default=5, help="to report on, after the search")
    parser.add_argument(
        "--misalign", type=float, default=0, help="moves the data by up to so many pixels"
    )
    parser.add_argument("--output", default=output)
    return parser.parse_args(argv)


def split(seed, misalign=0.0):
    """100 digits to train on, sorted by class, 500 to choose by, and the same 1,000 to test on."""
    x, y = load_digits(return_X_y=True)
    x = (x / 16).astype(np.float32).reshape(-1, 8, 8, 1)
    if misalign:
        x = np.asarray(augment.random_affine(jax.random.key(2), x, max_translate=misalign / 8))
    rest, test = train_test_split(np.arange(len(y)), test_size=1000, stratify=y, random_state=0)
    rest = np.random.default_rng(seed).permutation(rest)
    train = np.concatenate([rest[y[rest] == digit][:10] for digit in range(10)])
    validation = rest[~np.isin(rest, train)][:500]
    return Split(*((x[rows], y[rows]) for rows in (train, validation, test)))


def splits(arguments):
    """A split for each seed. The first ones are for the search, and the rest for the report."""
    return [split(seed, arguments.misalign) for seed in range(SEARCH_SEEDS + arguments.seeds)]


def learn_on_each(learn, splits, *arguments):
    """What `learn(key, images, labels, *arguments)` finds in each seed's training set."""
    return [learn(jax.random.key(i), *data.train, *arguments) for i, data in enumerate(splits)]


def loop(key, step, state, steps, rows=100):
    """Runs `state = step(key, state, rows)` on random batches. `steps` may be traced."""

    def body(index, state):
        batch_key, step_key = jax.random.split(jax.random.fold_in(key, index))
        return step(step_key, state, jax.random.choice(batch_key, rows, (BATCH,)))

    return jax.lax.fori_loop(0, steps, body, state)


def minimize(key, loss, params, rate, steps):
    """Adam on `loss(key, params, rows)`, at a rate that falls to 0 along a line."""
    tx = optax.adam(lambda step: rate * (1 - step / steps))

    def step(key, state, rows):
        updates, tx_state = tx.update(jax.grad(loss, 1)(key, state[0], rows), state[1])
        return optax.apply_updates(state[0], updates), tx_state

    return loop(key, step, (params, tx.init(params)), steps)[0]


def cross_entropy(key, params, images, labels):
    logits = CLASSIFIER.apply(params, images)
    return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()


@jax.jit
def accuracy(params, data):
    images, labels = data
    return 100 * (CLASSIFIER.apply(params, images).argmax(1) == labels).mean()


def evaluate(name, make, settings, learned, splits, lengths):
    """The test accuracy for each fresh seed, at the best rate, length and setting of the search.

    `make(key, learned[seed], setting, rows, images, labels)` gives a batch's augmented images.
    """

    @jax.jit
    def train(seed, images, labels, learned, rate, steps, setting):
        def loss(key, params, rows):
            x, y = images[rows], labels[rows]
            return cross_entropy(key, params, make(key, learned, setting, rows, x, y), y)

        init_key, key = jax.random.split(jax.random.fold_in(jax.random.key(1), seed))
        return minimize(key, loss, CLASSIFIER.init(init_key, images), rate, steps)

    def scores(choice, seeds, part):
        trained = (train(seed, *splits[seed].train, learned[seed], *choice) for seed in seeds)
        held_out = (getattr(splits[seed], part) for seed in seeds)
        return np.array([*map(accuracy, trained, held_out)])

    choices = itertools.product(RATES, lengths, settings)
    best = max(choices, key=lambda choice: scores(choice, range(SEARCH_SEEDS), "validation").mean())
    test = scores(best, range(SEARCH_SEEDS, len(splits)), "test")
    spread = test.std(ddof=1) if len(test) > 1 else np.nan
    print(
        f"{name:22} test {test.mean():.1f} +- {spread:.1f}  {test.round(1)}  "
        f"at (rate, steps, setting) = {best}"
    )
    return test


def plain(key, learned, setting, rows, images, labels):
    return images


def shift(key, learned, pixels, rows, images, labels):
    return augment.random_affine(key, images, max_translate=pixels / 8)


def pixel_noise(key, learned, stddev, rows, images, labels):
    return jaxreg.gaussian_noise(key, images, stddev)


BASELINES = {
    "none": (plain, [0]),
    "shifts": (shift, [0.15, 0.3, 1.0]),
    "pixel noise": (pixel_noise, [0.1, 0.2, 0.3]),
}


def compare(arms, splits, lengths):
    """Evaluates the baselines, and each `name: (make, settings, learned)`."""
    arms = {name: (*arm, [None] * len(splits)) for name, arm in BASELINES.items()} | arms
    return {name: evaluate(name, *arm, splits, lengths) for name, arm in arms.items()}


def draw(rows, path):
    """Saves a picture with a line of digits for each `caption: images`."""
    figure, axes = plt.subplots(len(rows), figsize=(7, 0.58 * len(rows)), layout="constrained")
    for ax, (caption, images) in zip(axes, rows.items(), strict=True):
        framed = np.pad(np.asarray(images)[..., 0], ((0, 0), (0, 0), (0, 1)))
        ax.imshow(np.hstack(framed), cmap="gray_r", vmin=0, vmax=1)
        ax.set(xticks=[], yticks=[], frame_on=False)
        ax.set_ylabel(caption, rotation=0, ha="right", va="center")
    figure.savefig(path, dpi=80, bbox_inches="tight")
    plt.close(figure)
