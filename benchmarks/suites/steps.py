"""Whole AdamW steps of a small GPT-2, against stock Flax and optax with their fastest key."""

import flax.linen as nn
import jax
import numpy as np
import optax

from benchmarks.accelerator.gpt2 import GPT2
from benchmarks.harness import Entry, Race
from benchmarks.layers import FAST_KEY, KEY
from jaxreg import linen as reg


def training(batch, length, key, **fields):
    model = GPT2(layers=4, width=256, dtype=np.float32, **fields)
    variables, _, *data = jax.jit(model.arguments, static_argnums=(0, 1))(batch, length, KEY)
    tx = optax.adamw(1e-4)

    def step(variables, moments, key, tokens, labels):
        loss, gradient = model.gradient(variables, key, tokens, labels)
        updates, moments = tx.update(gradient, moments, variables)
        return optax.apply_updates(variables, updates), moments, loss

    return Entry(step, variables, tx.init(variables), key, *data, donate=(0, 1))


def same_loss(result, reference):
    np.testing.assert_allclose(result[2], reference[2], rtol=0.01)


def races(shapes, stock, classes):
    for shape in shapes:
        ours = training(*shape, KEY, stock=stock, dropout=reg.Dropout, classes=classes)
        peer = training(*shape, FAST_KEY, stock=True, dropout=nn.Dropout, classes=classes)
        work = "{} x {} tokens".format(*shape)
        yield Race(work, {"jaxreg": ours}, {"Flax, Philox": peer}, same_loss, seconds_each=0.5)


OPERATIONS = {
    "A step with our attention, dropout and loss": lambda: races(
        [(2, 1024), (1, 2048)], False, 16_000
    ),
    "A step with only our `Dropout`": lambda: races([(16, 128)], True, 256),
}
