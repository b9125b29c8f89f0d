"""Prunes the hidden units of a digit classifier with group lasso.

Each unit's outgoing weights are one group. Once they are all 0 the unit is cut out of the arrays,
and the accuracy shown is that of the smaller network.
"""

import argparse

import flax.linen as nn
import jax
import matplotlib.pyplot as plt
import numpy as np
import optax
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import jaxreg
from jaxreg import optim, select

UNITS = 128
STRENGTHS = np.geomspace(1e-4, 0.06, 10)


class Net(nn.Module):
    @nn.compact
    def __call__(self, x):
        return nn.Dense(10, name="output")(nn.relu(nn.Dense(UNITS, name="hidden")(x)))


def train(strength, key, x, y, steps):
    # Without l2 the network would evade the penalty: larger weights in, smaller weights out.
    penalty = jaxreg.group_lasso(strength, axis=0, select=select.matching("output/kernel"))
    penalty += jaxreg.l2(1e-3, select=select.matching("hidden/*"))
    tx = optim.proximal_adam(
        optax.warmup_cosine_decay_schedule(0, 0.03, steps // 10, steps), penalty
    )

    def loss(params, rows):
        logits = Net().apply({"params": params}, x[rows])
        return optax.softmax_cross_entropy_with_integer_labels(logits, y[rows]).mean()

    def step(carry, rows):
        params, state = carry
        updates, state = tx.update(jax.grad(loss)(params, rows), state, params)
        return (optax.apply_updates(params, updates), state), None

    init_key, batch_key = jax.random.split(key)
    params = Net().init(init_key, x[:1])["params"]
    batches = jax.random.randint(batch_key, (steps, 128), 0, len(x))
    return jax.lax.scan(step, (params, tx.init(params)), batches)[0][0]


def pruned_accuracy(params, x, y):
    """The number of units left, and the accuracy of a network made of only those."""
    hidden, output = params["hidden"], params["output"]
    alive = output["kernel"].any(axis=1)
    activations = np.maximum(x @ hidden["kernel"][:, alive] + hidden["bias"][alive], 0)
    logits = activations @ output["kernel"][alive] + output["bias"]
    return int(alive.sum()), float((logits.argmax(1) == y).mean())


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--output", default="prune_network.png")
    arguments = parser.parse_args(argv)

    x, y = load_digits(return_X_y=True)
    x, x_test, y, y_test = train_test_split(
        x / 16, y, test_size=0.3, random_state=arguments.seed, stratify=y
    )
    strengths, key = np.append(0, STRENGTHS), jax.random.key(arguments.seed)
    sweep = jax.jit(jax.vmap(train, (0, None, None, None, None)), static_argnums=4)
    stacked = jax.device_get(sweep(strengths, key, x, y, arguments.steps))
    networks = [jax.tree.map(lambda leaf, i=i: leaf[i], stacked) for i in range(len(strengths))]
    results = [pruned_accuracy(params, x_test, y_test) for params in networks]

    print("strength  units  test accuracy")
    for strength, (units, accuracy) in zip(strengths, results, strict=True):
        print(f"{strength:8.4f}  {units:5}  {accuracy:13.3f}")
    print(f"\nAt strength {strengths[6]:.4f}:")
    print(jaxreg.sparsity(networks[6], axis=0, select=select.matching("output/kernel")))

    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.4), layout="constrained")
    left.plot(*zip(*results, strict=True), "o-")
    left.set(xlabel="hidden units left", ylabel="test accuracy", xscale="log")
    left.set_xticks([8, 16, 32, 64, 128], ["8", "16", "32", "64", "128"])
    norms = np.linalg.norm(stacked["output"]["kernel"], axis=2)
    image = right.imshow(np.ma.masked_equal(norms, 0), aspect="auto", interpolation="nearest")
    right.set_yticks(range(len(strengths)), [f"{strength:.2g}" for strength in strengths])
    right.set(xlabel="hidden unit (white: exactly 0)", ylabel="strength")
    figure.colorbar(image, label="norm of outgoing weights")
    figure.savefig(arguments.output, dpi=80)
    return results


if __name__ == "__main__":
    main()
