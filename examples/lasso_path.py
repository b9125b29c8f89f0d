"""The lasso path on the diabetes data, with the strength chosen by cross-validation.

5 folds x 100 strengths run as one program, and pick the alpha of scikit-learn's LassoCV.
"""

import argparse

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import optax
from sklearn.datasets import load_diabetes

import jaxreg
from jaxreg import optim, validation


def fit(alpha, data, weights, steps=200):
    """Minimises half the mean squared error plus `alpha * sum|w|`."""
    x, y = data
    share = weights / weights.sum()
    x_mean, y_mean = share @ x, share @ y
    # These do not depend on alpha, so they are computed once a fold.
    weighted = (x - x_mean).T * share
    gram, correlation = weighted @ (x - x_mean), weighted @ (y - y_mean)
    rate = 1 / jnp.linalg.eigvalsh(gram)[-1]
    tx = optim.proximal_sgd(rate, jaxreg.l1(alpha), momentum=0.92, nesterov=True)

    def step(_, carry):
        w, state = carry
        updates, state = tx.update(gram @ w - correlation, state, w)
        return optax.apply_updates(w, updates), state

    w = jnp.zeros(x.shape[1])
    w, _ = jax.lax.fori_loop(0, steps, step, (w, tx.init(w)))
    return w, y_mean - x_mean @ w


def squared_error(model, data):
    (w, intercept), (x, y) = model, data
    return (x @ w + intercept - y) ** 2


def strengths(x, y):
    """From the weakest penalty that zeroes every coefficient, down to a thousandth of it."""
    return np.abs(x.T @ (y - y.mean())).max() / len(y) * np.geomspace(1, 1e-3, 100)


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", default="lasso_path.png")
    arguments = parser.parse_args(argv)

    diabetes = load_diabetes()
    data = diabetes.data, diabetes.target
    alphas, n = strengths(*data), len(diabetes.target)
    result = validation.cross_validate(fit, squared_error, data, alphas, validation.k_fold(None, n))
    path, _ = jax.jit(jax.vmap(lambda alpha: fit(alpha, data, jnp.ones(n))))(alphas)
    for rule, index in (("best", result.best_index), ("one standard error", result.one_se_index)):
        kept = np.array(diabetes.feature_names)[path[index] != 0]
        print(f"{rule}: alpha {alphas[index]:.6g}, error {result.mean[index]:.1f}, keeps", *kept)

    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
    validation.plot_coefficient_path(
        alphas, path, names=diabetes.feature_names, chosen=result.best, ax=left
    )
    validation.plot_validation_curve(result, ylabel="squared error", ax=right)
    figure.savefig(arguments.output, dpi=80)
    return float(result.best), np.asarray(path[result.best_index])


if __name__ == "__main__":
    main()
