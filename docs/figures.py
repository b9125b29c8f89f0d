"""Draws the manual's pictures that no example does: python docs/figures.py"""

import csv
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_wine

import jaxreg
from jaxreg import ensemble, validation

KEY = jax.random.key(0)


def memory(figure):
    """The counts of `python run.py budgets`."""
    table = (Path(__file__).parent / "speed" / "accelerator.csv").read_text("utf-8")
    rows = {row["row"]: row for row in csv.DictReader(table.splitlines())}
    steps = [rows[f"step[GPT-2 small, {n}, one-hot peer]"] for n in ("8 x 1024", "2 x 4096")]
    ax = figure.subplots()
    sides = ("Flax and optax", "peer ", "0.7", -0.2), ("jaxreg", "", "tab:blue", 0.2)
    for name, side, colour, offset in sides:
        sizes = [float(step[f"{side}temporaries MiB"]) / 1024 for step in steps]
        bars = ax.barh(np.arange(2) + offset, sizes, 0.38, color=colour)
        ax.bar_label(bars, fmt=f"{{:.1f}} GiB, {name}", padding=4)
    ax.set_yticks([0, 1], ["8 x 1,024 tokens", "2 x 4,096 tokens"])
    ax.set(xticks=[], xlim=(0, 37), ylim=(1.5, -0.5))
    ax.set_title("Scratch memory of GPT-2 small with dropout, compiled for an H100", loc="left")
    ax.spines[["top", "right", "bottom"]].set_visible(False)


def masks(figure):
    """Four examples of 16 steps and 24 features, side by side."""
    x = jnp.ones((4, 16, 24))
    results = {
        "dropout": jaxreg.dropout(KEY, x, 0.3),
        "gaussian_dropout": jaxreg.gaussian_dropout(KEY, x, 0.3),
        "variational_dropout": jaxreg.variational_dropout(KEY, x, 0.3),
        "drop_block": jaxreg.drop_block(KEY, x[..., None], 0.3, block_size=5)[..., 0],
        "drop_path": jaxreg.drop_path(KEY, x, 0.3),
    }
    for row, (name, y) in zip(figure.subplots(5, 4), results.items(), strict=True):
        for ax, example in zip(row, y, strict=True):
            ax.imshow(example, "Blues", vmin=0, vmax=2, aspect="auto")
            ax.set(xticks=[], yticks=[])
        row[0].set_ylabel(name, rotation=0, ha="right", va="center")


def normalization(figure):
    """The outputs that change when one input does."""
    x = jax.random.normal(KEY, (6, 4, 12))
    norms = {
        "batch_norm": lambda x: jaxreg.batch_norm(x, jaxreg.BatchStats.init(12))[0],
        "group_norm, 3 groups": lambda x: jaxreg.group_norm(x, num_groups=3),
        "group_norm, 1 group": lambda x: jaxreg.group_norm(x, num_groups=1),
    }
    for ax, (name, norm) in zip(figure.subplots(1, 3), norms.items(), strict=True):
        changed = (norm(x.at[2, 0, 5].add(3)) != norm(x)).any(1)
        ax.pcolormesh(changed, cmap="Blues", vmax=1.5, edgecolors="0.8")
        ax.plot(5.5, 2.5, "wo")
        ax.set(title=name, xlabel="channel", ylabel="example", xticks=[], yticks=[], aspect=1)


def stopping(figure):
    """Gradient descent on 40 noisy rows of 36 features."""
    random = np.random.default_rng(0)
    x = random.normal(size=(440, 36))
    y = x[:, :3].sum(1) + random.normal(size=440)

    def loss(w, rows):
        return ((x[rows] @ w - y[rows]) ** 2).mean()

    def step(w, _):
        w -= 0.05 * jax.grad(loss)(w, slice(40))
        return w, loss(w, slice(40, None)), loss(w, slice(40))

    whole, early = (
        rule.run(step, jnp.zeros(36), 150)
        for rule in (jaxreg.stop_after(150), jaxreg.early_stopping(20))
    )
    ax = validation.plot_learning_curves(*whole.curves(), ax=figure.subplots())
    ax.axvline(early.state.step - 1, color="0.3", linestyle=":", label="early_stopping(20) stops")
    ax.legend()


def scalers(figure):
    x = load_wine().data[:, [9, 12]]
    panels = {
        "two features of wine": x,
        "fit_z_score": jaxreg.fit_z_score(x).transform(x),
        "fit_min_max": jaxreg.fit_min_max(x).transform(x),
        "fit_pca, whitened": jaxreg.fit_pca(x, 2, whiten=True).transform(x),
    }
    for ax, (name, points) in zip(figure.subplots(1, 4), panels.items(), strict=True):
        ax.scatter(*points.T, s=6, c=x[:, 1])
        ax.set(title=name)


def ensembles(figure):
    """Each member is a ridge regression on a few random steps."""
    random = np.random.default_rng(0)
    x, grid = random.uniform(-1, 1, 60), np.linspace(-1, 1, 300)
    y = np.sin(4 * x) + 0.25 * random.normal(size=60)

    def features(edges, x):
        return jnp.where(x[:, None] > edges, 1.0, -1.0)

    def fit(key, x, y):
        edges = jax.random.uniform(key, 8, minval=-1.2)
        z = features(edges, x)
        return edges, jnp.linalg.solve(z.T @ z + jnp.eye(8), z.T @ y)

    def predict(model, x):
        return features(model[0], x) @ model[1]

    left, right = figure.subplots(1, 2, sharey=True)
    bag = ensemble.bagging(KEY, fit, predict, x, y, 30)
    left.plot(grid, bag.predict_members(grid).T, color="tab:blue", alpha=0.1)
    left.plot(grid, bag.predict(grid), color="tab:blue")
    stages = ensemble.boosting(KEY, fit, predict, x, y, 30, shrinkage=0.2).predict_stages(grid)
    for count in (1, 5, 30):
        right.plot(grid, stages[count - 1], label=f"stage {count}")
    right.legend()
    for ax, title in ((left, "bagging: 30 members and their mean"), (right, "boosting")):
        ax.plot(x, y, "k.", markersize=3)
        ax.set(title=title)


def main(directory=Path(__file__).parent / "images"):
    heights = {memory: 2, masks: 4, normalization: 2, stopping: 3, scalers: 2.3, ensembles: 3}
    for draw, height in heights.items():
        figure = Figure(figsize=(9, height), layout="constrained")
        draw(figure)
        figure.savefig(directory / f"{draw.__name__}.png", dpi=90)


if __name__ == "__main__":
    main()
