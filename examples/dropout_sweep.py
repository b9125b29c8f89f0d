"""Cross-validates 16 dropout rates on digits, in one compiled program."""

import argparse
import functools
import time

import flax.linen as nn
import jax
import matplotlib.pyplot as plt
import numpy as np
import optax
from sklearn.datasets import load_digits

from jaxreg import linen as reg
from jaxreg import validation

RATES = np.linspace(0, 0.9, 16)


class Net(nn.Module):
    rate: float = 0.0

    @nn.compact
    def __call__(self, x, train=False):
        for _ in range(2):
            x = reg.Dropout(self.rate, deterministic=not train)(nn.relu(nn.Dense(128)(x)))
        return nn.Dense(10)(x)


def losses(logits, labels):
    return optax.softmax_cross_entropy_with_integer_labels(logits, labels)


def fit(rate, data, weights, steps):
    """Every rate gets the same initial parameters, batches and keys."""
    (x, y), net = data, Net(rate)
    init_key, batch_key, dropout_key = jax.random.split(jax.random.key(0), 3)
    rows = jax.random.choice(batch_key, len(x), (steps, 64), p=weights / weights.sum())
    tx = optax.adam(optax.cosine_decay_schedule(5e-3, steps))

    def loss(params, rows, key):
        return losses(net.apply(params, x[rows], train=True, rngs=key), y[rows]).mean()

    def step(carry, batch):
        params, state = carry
        updates, state = tx.update(jax.grad(loss)(params, *batch), state)
        return (optax.apply_updates(params, updates), state), None

    params, batches = Net().init(init_key, x[:1]), (rows, jax.random.split(dropout_key, steps))
    return jax.lax.scan(step, (params, tx.init(params)), batches)[0][0]


def score(params, data):
    return losses(Net().apply(params, data[0]), data[1])


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--output", default="dropout_sweep.png")
    arguments = parser.parse_args(argv)

    x, y = load_digits(return_X_y=True)
    folds = validation.k_fold(jax.random.key(1), len(y), 3, stratify=y)
    run = functools.partial(fit, steps=arguments.steps)
    began = time.perf_counter()
    result = validation.cross_validate(run, score, (x / 16, y), RATES, folds, train_scores=True)
    print(f"{result.scores.size} networks trained in {time.perf_counter() - began:.1f} s")
    for rate, mean, error in zip(RATES, result.mean, result.standard_error, strict=True):
        print(f"rate {rate:.2f}: held-out loss {mean:.3f} +- {error:.3f}")
    print(f"best rate {result.best:.2f}; highest within one standard error {result.one_se:.2f}")

    figure, ax = plt.subplots(figsize=(5.5, 3.6), layout="constrained")
    validation.plot_validation_curve(result, xlabel="dropout rate", ylabel="cross-entropy", ax=ax)
    ax.set_ylim(0, 3 * result.mean[0])
    figure.savefig(arguments.output, dpi=80)
    return result


if __name__ == "__main__":
    main()
