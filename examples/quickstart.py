"""Trains one Flax network twice, plain and regularized, and compares the two.

By default it uses scikit-learn's bundled digits (Alpaydin and Kaynak, 1998). With `--data DIR` it
reads Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017) from the four `*-ubyte.gz` files in DIR.
"""

import argparse
import gzip
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from tqdm import tqdm

import jaxreg
from jaxreg import augment, optim
from jaxreg import linen as reg

BATCH, EVALUATIONS, TRAIN_SIZE = 64, 20, 5000
# Each arm's best learning rate and length on validation data. See docs/quickstart.md.
SETTINGS = {
    "digits": {"plain": (0.03, 300), "regularized": (0.3, 1000)},
    "fashion": {"plain": (0.01, 1000), "regularized": (0.03, 3000)},
}


class Net(nn.Module):
    dropout_rate: float

    @nn.compact
    def __call__(self, x, train):
        for features in (16, 32):
            x = nn.Conv(features, (3, 3), strides=2 if x.shape[1] > 8 else 1, use_bias=False)(x)
            x = nn.relu(reg.BatchNorm(use_running_average=not train, momentum=0.9)(x))
        x = nn.relu(nn.Dense(128)(x.reshape(len(x), -1)))
        x = reg.Dropout(self.dropout_rate, deterministic=not train)(x)
        return nn.Dense(10)(x)


def train(key, data, regularized, learning_rate, steps):
    """Returns the network's loss and accuracy on each split, and its learning curves."""
    model = Net(dropout_rate=0.3 if regularized else 0.0)
    smoothing = 0.005 if regularized else 0.0
    schedule = optax.warmup_cosine_decay_schedule(0, learning_rate, steps // 20, steps)
    # In front of SGD, the penalty's gradient joins that of the loss.
    tx = optax.chain(
        optim.add_penalty(jaxreg.l2(3e-3 if regularized else 0.0)),
        optax.sgd(schedule, momentum=0.9),
    )

    def loss(params, stats, key, images, labels):
        augment_key, dropout_key = jax.random.split(key)
        if regularized:
            images = augment.random_affine(augment_key, images, 5, max_translate=0.07)
        variables, rngs = {"params": params, **stats}, {"dropout": dropout_key}
        logits, stats = model.apply(variables, images, True, rngs=rngs, mutable="batch_stats")
        return jaxreg.smoothed_cross_entropy(logits, labels, smoothing).mean(), stats

    @jax.jit
    def step(params, stats, state, key, index, images, labels):
        batch_key, key = jax.random.split(jax.random.fold_in(key, index))
        rows = jax.random.randint(batch_key, (BATCH,), 0, len(labels))
        gradient, stats = jax.grad(loss, has_aux=True)(
            params, stats, key, images[rows], labels[rows]
        )
        updates, state = tx.update(gradient, state, params)
        return optax.apply_updates(params, updates), stats, state

    @jax.jit
    def score(variables, images, labels):
        """Plain cross-entropy and accuracy, the same for both networks."""
        logits = model.apply(variables, images, False)
        losses = optax.softmax_cross_entropy_with_integer_labels(logits, labels)
        return jnp.stack([losses.mean(), (logits.argmax(-1) == labels).mean()])

    init_key, key = jax.random.split(key)
    variables = jax.jit(model.init, static_argnums=2)(init_key, data["train"][0][:1], False)
    params, stats = variables["params"], {"batch_stats": variables["batch_stats"]}
    state = tx.init(params)
    # Under a decaying learning rate the best weights come late, so the patience is long.
    stopper = jaxreg.early_stopping(patience=EVALUATIONS // 2)
    stop = stopper.init(variables)
    curves = {"train": {}, "validation": {}}
    name = "regularized" if regularized else "plain"
    for indices in tqdm(np.array_split(np.arange(steps), EVALUATIONS), name):
        for index in indices:
            params, stats, state = step(params, stats, state, key, index, *data["train"])
        variables = {"params": params, **stats}
        for split, curve in curves.items():
            curve[index + 1] = np.array(score(variables, *data[split]))
        validation_loss, _ = curves["validation"][index + 1]
        stop = stopper.update(stop, validation_loss, variables)
        if stop.should_stop:
            break
    scores = {split: np.array(score(stop.best_params, *rows)) for split, rows in data.items()}
    return scores, curves


def read(directory, name):
    """The images, from 0 to 1, and the labels of Fashion-MNIST's "train" or "t10k" part."""
    images, labels = (
        np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=header)
        for path, header in (
            (directory / f"{name}-images-idx3-ubyte.gz", 16),
            (directory / f"{name}-labels-idx1-ubyte.gz", 8),
        )
    )
    return images.reshape(-1, 28, 28, 1) / np.float32(255), np.int32(labels)


def load(directory, train_size):
    """Train, validation and test rows. The split is fixed, and does not depend on the seed."""
    if directory is None:
        digits = load_digits()
        order = np.random.default_rng(0).permutation(len(digits.target))
        images, labels = digits.images[order, :, :, None] / 16, digits.target[order]
        pool, test, validation = (images[:900], labels[:900]), (images[900:], labels[900:]), 400
    else:
        pool, test, validation = read(directory, "train"), read(directory, "t10k"), 2000
    data = {
        "train": [rows[validation:][:train_size] for rows in pool],
        "validation": [rows[:validation] for rows in pool],
        "test": test,
    }
    return {
        split: (jnp.asarray(x, "float32"), jnp.asarray(y, "int32"))
        for split, (x, y) in data.items()
    }


def draw(curves, path):
    figure = Figure(figsize=(9, 3.5), layout="constrained")
    for column, (axes, title) in enumerate(
        zip(figure.subplots(1, 2), ("loss", "accuracy"), strict=True)
    ):
        for (name, splits), colour in zip(curves.items(), ("tab:red", "tab:blue"), strict=True):
            for (split, curve), style in zip(splits.items(), (":", "-"), strict=True):
                values = [scores[column] for scores in curve.values()]
                axes.plot([*curve], values, style, color=colour, label=f"{name}, {split}")
        axes.set(xlabel="step", ylabel=title)
    axes.legend()
    figure.savefig(path, dpi=100)


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, metavar="DIR", help="a folder with Fashion-MNIST")
    parser.add_argument(
        "--train-size", type=int, default=TRAIN_SIZE, help="the most training images to use"
    )
    parser.add_argument("--steps", type=int, help="for both networks, in place of their own")
    parser.add_argument("--seed", type=int, nargs="+", default=[1], help="several are averaged")
    parser.add_argument("--output", type=Path, default=Path("quickstart.png"))
    arguments = parser.parse_args(argv)
    if (arguments.steps is not None and arguments.steps < EVALUATIONS) or arguments.train_size < 1:
        parser.error(f"--steps must be at least {EVALUATIONS}, and --train-size at least 1")
    try:
        arguments.output.parent.mkdir(parents=True, exist_ok=True)
        data = load(arguments.data, arguments.train_size)
    except OSError as error:
        parser.error(
            f"{error}. --data needs Fashion-MNIST's four files, and --output a writable path."
        )
    print(", ".join(f"{len(labels)} {split}" for split, (_, labels) in data.items()), "images")

    scores, curves = {}, {}
    for name, (rate, steps) in SETTINGS["fashion" if arguments.data else "digits"].items():
        runs = [
            train(jax.random.key(seed), data, name != "plain", rate, arguments.steps or steps)
            for seed in arguments.seed
        ]
        scores[name] = {split: np.mean([run[0][split] for run in runs], 0) for split in data}
        curves[name] = runs[0][1]

    print(
        f"\n{'loss / accuracy':16}"
        + "".join(f"{title:>18}" for title in (*data, "gap (test-train)"))
    )
    for name, splits in scores.items():
        cells = [*splits.values(), splits["test"] - splits["train"]]
        print(
            f"{name:16}"
            + "".join(f"{f'{loss:.3f} / {accuracy:.1%}':>18}" for loss, accuracy in cells)
        )
    draw(curves, arguments.output)
    print(f"\nThe learning curves of seed {arguments.seed[0]} are in {arguments.output}")
    return scores


if __name__ == "__main__":
    main()
