"""A line underfits, a polynomial of degree 15 overfits, and ridge cures it.

The ridge strength is chosen by cross-validation on 30 training points. So few points can mislead
any method, so the errors are medians over 25 data sets. The picture shows ridge's median one.
"""

import argparse
import functools

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np

from jaxreg import validation


def truth(x):
    return np.sin(np.pi * x)


def features(x, degree):
    return x[:, None] ** jnp.arange(degree + 1)


@functools.partial(jax.jit, static_argnames="degree")
def fit(strength, data, weights, degree=15):
    """Minimises half the mean squared error plus `jaxreg.l2(strength)`, sparing the intercept."""
    x, y = data
    root = jnp.sqrt(weights / weights.sum())
    ridge = jnp.sqrt(strength) * jnp.eye(degree + 1)[1:]
    rows = jnp.concatenate([features(x, degree) * root[:, None], ridge])
    return jnp.linalg.lstsq(rows, jnp.concatenate([y * root, jnp.zeros(degree)]))[0]


def predict(w, x):
    return features(x, len(w) - 1) @ w


@jax.jit
def error(w, data):
    return ((predict(w, data[0]) - data[1]) ** 2).mean()


def experiment(rng):
    """Draws a data set. Returns it, its cross-validation, and each model's degree and strength."""
    train, test = (
        (x, truth(x) + 0.25 * rng.normal(size=len(x)))
        for x in (rng.uniform(-1, 1, 30), np.linspace(-1, 1, 500))
    )
    strengths, folds = np.geomspace(1e-9, 1, 40), validation.k_fold(None, 30, 5)
    result = validation.cross_validate(fit, error, train, strengths, folds, train_scores=True)
    return train, test, result, [(1, 0.0), (15, 0.0), (15, float(result.best))]


def compare(seed):
    """The experiments, and the three models' test errors in each."""
    rng = np.random.default_rng(seed)
    runs = [experiment(rng) for _ in range(25)]
    errors = [
        [error(fit(strength, train, np.ones(30), degree), test) for degree, strength in models]
        for train, test, _, models in runs
    ]
    return runs, np.array(errors)


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--output", default="polynomial_ridge.png")
    arguments = parser.parse_args(argv)

    runs, errors = compare(arguments.seed)
    names, key = ["degree 1", "degree 15", "degree 15, ridge"], jax.random.key(arguments.seed)
    for name, column, wins in zip(
        names, errors.T, np.bincount(errors.argmin(1), minlength=3), strict=True
    ):
        print(
            f"{name:18}median test error {np.median(column):.3f}, lowest in {wins} of {len(runs)}"
        )

    train, test, result, models = runs[errors[:, 2].argsort()[len(runs) // 2]]
    figure, axes = plt.subplots(1, 4, figsize=(13, 3.2), layout="constrained")
    print(f"\n{'in the picture':18}{'train':>8}{'test':>11}{'bias^2':>11}{'variance':>11}")
    for ax, name, (degree, strength) in zip(axes, names, models, strict=False):

        def refit(key, x, y, degree=degree, strength=strength):
            return fit(strength, (x, y), jnp.ones(len(x)), degree)

        w = refit(key, *train)
        seen, unseen = error(w, train), error(w, test)
        parts = validation.bias_variance(key, refit, predict, train, (test[0], truth(test[0])))
        print(f"{name:18}{seen:8.3f}{unseen:11.3g}{parts.squared_bias:11.3g}{parts.variance:11.3g}")
        ax.plot(test[0], truth(test[0]), color="0.7")
        ax.plot(test[0], predict(w, test[0]))
        ax.plot(*train, "k.")
        ax.set(title=f"{name}\ntrain {seen:.3f}, test {unseen:.3f}", ylim=(-1.8, 1.8))
    validation.plot_validation_curve(result, ylabel="squared error", ax=axes[3])
    axes[3].set(title="degree 15, cross-validated", yscale="log")
    figure.savefig(arguments.output, dpi=80)


if __name__ == "__main__":
    main()
