"""A line underfits, a polynomial of degree 15 overfits, and ridge cures it.

The ridge strength is chosen by cross-validation on the 30 training points.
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


def fit(strength, data, weights, degree):
    """Minimises half the mean squared error plus `jaxreg.l2(strength)`, sparing the intercept."""
    x, y = data
    root = jnp.sqrt(weights / weights.sum())
    ridge = jnp.sqrt(strength) * jnp.eye(degree + 1)[1:]
    rows = jnp.concatenate([features(x, degree) * root[:, None], ridge])
    return jnp.linalg.lstsq(rows, jnp.concatenate([y * root, jnp.zeros(degree)]))[0]


def predict(w, x):
    return features(x, len(w) - 1) @ w


def error(w, data):
    return ((predict(w, data[0]) - data[1]) ** 2).mean()


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--output", default="polynomial_ridge.png")
    arguments = parser.parse_args(argv)

    rng = np.random.default_rng(arguments.seed)
    train, test = (
        (x, truth(x) + 0.25 * rng.normal(size=len(x)))
        for x in (rng.uniform(-1, 1, 30), np.linspace(-1, 1, 500))
    )
    key = jax.random.key(arguments.seed)
    result = validation.cross_validate(
        functools.partial(fit, degree=15),
        error,
        train,
        np.geomspace(1e-9, 1, 40),
        validation.k_fold(key, 30, 5),
        train_scores=True,
    )
    models = {
        "degree 1": (1, 0.0),
        "degree 15": (15, 0.0),
        f"degree 15, ridge {result.best:.1e}": (15, result.best),
    }

    figure, axes = plt.subplots(1, 4, figsize=(13, 3.2), layout="constrained")
    print(f"{'':26}{'train':>8}{'test':>8}{'bias^2':>11}{'variance':>11}")
    test_errors = []
    for ax, (name, (degree, strength)) in zip(axes, models.items(), strict=False):

        def refit(key, x, y, degree=degree, strength=strength):
            return fit(strength, (x, y), jnp.ones(len(x)), degree)

        w = jax.jit(refit)(key, *train)
        errors = [float(jax.jit(error)(w, data)) for data in (train, test)]
        parts = validation.bias_variance(key, refit, predict, train, (test[0], truth(test[0])))
        print(
            f"{name:26}{errors[0]:8.3f}{errors[1]:8.3f}"
            f"{parts.squared_bias:11.3g}{parts.variance:11.3g}"
        )
        test_errors.append(errors[1])
        ax.plot(test[0], truth(test[0]), color="0.7")
        ax.plot(test[0], predict(w, test[0]))
        ax.plot(*train, "k.")
        ax.set(title=f"{name}\ntrain {errors[0]:.3f}, test {errors[1]:.3f}", ylim=(-1.8, 1.8))
    validation.plot_validation_curve(result, ylabel="squared error", ax=axes[3])
    axes[3].set(title="degree 15, cross-validated", yscale="log")
    figure.savefig(arguments.output, dpi=80)
    return test_errors


if __name__ == "__main__":
    main()
