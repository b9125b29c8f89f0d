"""One training run, and a fingerprint of the code that it executes."""

import ast
import functools
import inspect
import re

import jax
import numpy as np
import optax

from benchmarks.studies import techniques

BATCH = 50


@functools.partial(jax.jit, static_argnums=0)
def initialize(network, key, x, knobs):
    stats = network.init(key, x, knobs, False)
    params = stats.pop("params")
    return params, stats, techniques.optimizer(1.0, knobs).init(params)


@functools.partial(jax.jit, static_argnums=0, donate_argnums=1)
def update(network, carry, key, step, x, targets, rate, knobs):
    params, stats, state = carry

    def loss(params):
        variables, rngs = {"params": params, **stats}, jax.random.fold_in(key, step)
        logits, new = network.apply(variables, x, knobs, True, rngs=rngs, mutable=list(stats))
        return techniques.loss(logits, targets, knobs), new

    gradient, stats = jax.grad(loss, has_aux=True)(params)
    updates, state = techniques.optimizer(rate, knobs).update(gradient, state, params)
    return optax.apply_updates(params, updates), stats, state


@functools.partial(jax.jit, static_argnums=0)
def predict(network, carry, x, knobs):
    params, stats, _ = carry
    return jax.nn.log_softmax(network.apply({"params": params, **stats}, x, knobs, False))


def score(log_probabilities, labels):
    """The cross-entropy and the accuracy."""
    loss = -log_probabilities[np.arange(len(labels)), labels].mean()
    return loss, (log_probabilities.argmax(1) == labels).mean()


def train(network, data, seed, *, learning_rate, epochs, decay=True, every=None, **knobs):
    """The last log-probabilities of each held-out split, and its curve of scores.

    The learning rate rises for a twentieth of the run. With `decay` it then falls to 0 along a
    line. The curve has a point after `every` steps, and one at the end.
    """
    knobs = {name: np.float32(strength) for name, strength in knobs.items()}
    (inputs, labels), held_out = data["train"], [split for split in data if split != "train"]
    batches = len(labels) // BATCH
    progress = (np.arange(epochs * batches) + 0.5) / (epochs * batches)
    rates = np.float32(learning_rate * np.interp(progress, [0, 0.05, 1], [0, 1, 0 if decay else 1]))
    init_key, noise_key, *epoch_keys = jax.random.split(jax.random.key(seed), 2 + epochs)
    random, result = np.random.default_rng(seed), {f"{split} curve": [] for split in held_out}

    carry = initialize(network, init_key, inputs[:BATCH], knobs)
    for step, rate in enumerate(rates):
        epoch, batch = divmod(step, batches)
        if batch == 0:
            order = random.permutation(len(labels))
            fresh = techniques.augmented(epoch_keys[epoch], inputs[order], labels[order], knobs)
            xs, targets = (np.split(np.asarray(part), batches) for part in fresh)
        carry = update(network, carry, noise_key, step, xs[batch], targets[batch], rate, knobs)
        if step + 1 == len(rates) or (every and (step + 1) % every == 0):
            for split in held_out:
                x, y = data[split]
                chunks = np.split(x, len(x) // BATCH)
                result[split] = np.concatenate([predict(network, carry, x, knobs) for x in chunks])
                result[f"{split} curve"].append(score(result[split], y))
    return result


@functools.cache
def fingerprint(network, shape, names):
    """Text that changes with what `train` computes on inputs of this shape with these techniques.

    It holds the lowered programs, and so all of jaxreg, Flax and optax that a run uses, but no
    comment, docstring or function name from them.
    """
    knobs, key = dict.fromkeys(names, np.float32(0)), jax.random.key(0)
    inputs, targets = np.zeros(shape, "float32"), np.zeros((BATCH, 10), "float32")
    x = inputs[:BATCH]
    carry = initialize.eval_shape(network, key, x, knobs)
    programs = [
        initialize.lower(network, key, x, knobs),
        techniques.augmented.lower(key, inputs, np.zeros(len(inputs), "int32"), knobs),
        update.lower(network, carry, key, 0, x, targets, np.float32(0), knobs),
        predict.lower(network, carry, x, knobs),
    ]
    parts = [jax.__version__, *(_anonymous(program.as_text()) for program in programs)]
    return "\n".join([*parts, _statements(train), _statements(score)])


def _anonymous(program):
    """StableHLO whose functions are numbered in place of their names."""
    names = re.findall(r"^ *(?:module|func\.func \w+) (@[^\s(]+)", program, re.MULTILINE)
    numbers = {name: f"@{number}" for number, name in enumerate(names)}
    return re.sub(r"@[^\s(]+", lambda name: numbers.get(name[0], name[0]), program)


def _statements(function):
    """A function's source without its docstring and comments."""
    [definition] = ast.parse(inspect.getsource(function)).body
    return "\n".join(map(ast.unparse, [definition.args, *definition.body[1:]]))
