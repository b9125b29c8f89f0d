"""Monte Carlo dropout on networks built from stock Flax layers.

Left: on a curve with a gap in its data, the band widens away from the data. Right: on
scikit-learn's digits (Alpaydin and Kaynak, 1998), how well confidence matches accuracy. Each
classifier is kept at its lowest held-out loss, since an overtrained one is too easy to improve on.
"""

import argparse
import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from matplotlib.figure import Figure
from optax import softmax_cross_entropy_with_integer_labels as cross_entropy
from sklearn.datasets import load_digits

import jaxreg
from jaxreg import linen as reg
from jaxreg import validation


class Mlp(nn.Module):
    outputs: int
    rate: float

    @nn.compact
    def __call__(self, x, train=False):
        for _ in range(2):
            x = nn.relu(nn.Dense(128, bias_init=nn.initializers.normal(0.5))(x))
            x = nn.Dropout(self.rate, deterministic=not train)(x)
        return nn.Dense(self.outputs)(x)


@functools.partial(jax.jit, static_argnames=("model", "loss", "steps"))
def fit(key, model, loss, train, held_out, steps):
    """The parameters of the step with the lowest loss on `held_out`."""
    tx = optax.adam(optax.cosine_decay_schedule(5e-3, steps))

    def mean_loss(params, data, key=None):
        return loss(model.apply(params, data[0], key is not None, rngs=key), data[1]).mean()

    def step(carry, index):
        params, state = carry
        gradient = jax.grad(mean_loss)(params, train, jax.random.fold_in(key, index))
        updates, state = tx.update(gradient, state)
        params = optax.apply_updates(params, updates)
        return (params, state), mean_loss(params, held_out)

    params, rule = model.init(key, train[0]), jaxreg.early_stopping(patience=max(steps // 4, 1))
    run = rule.run(step, (params, tx.init(params)), steps, params=lambda carry: carry[0])
    return run.state.best_params


def regression(axes, steps):
    """Returns the mean predicted deviation at the data, and two units or more beyond it."""
    rng = np.random.default_rng(0)
    x = (rng.choice([-1.25, 1.25], 80) + rng.uniform(-0.6, 0.6, 80))[:, None]
    y = np.sin(2 * x) + 0.05 * rng.normal(size=x.shape)
    model, grid = Mlp(1, 0.2), np.linspace(-5, 5, 201)
    train, held_out = (x[:60], y[:60]), (x[60:], y[60:])
    params = fit(jax.random.key(0), model, optax.squared_error, train, held_out, steps)
    band = reg.mc_dropout(
        jax.random.key(1), model, params, grid[:, None], num_samples=500, summarize="values"
    )
    mean, deviation = band.mean[:, 0], jnp.sqrt(band.variance[:, 0])
    axes.fill_between(
        grid, mean - 2 * deviation, mean + 2 * deviation, alpha=0.3, label="two deviations"
    )
    axes.plot(grid, mean, label="mean")
    axes.plot(x, y, "k.", label="data")
    axes.set(xlabel="x", ylabel="y")
    axes.legend()
    return deviation[abs(abs(grid) - 1.25) < 0.6].mean(), deviation[abs(grid) > 3.85].mean()


def classify(seed, steps):
    """Returns the test labels, and each method's logits for them."""
    x, y = load_digits(return_X_y=True)
    parts = np.split(np.random.default_rng(seed).permutation(len(y)), [200, 400])
    train, held_out, test = ((x[rows] / 16, y[rows]) for rows in parts)
    model, (fit_key, sample_key) = Mlp(10, 0.5), jax.random.split(jax.random.key(seed))
    params = fit(fit_key, model, cross_entropy, train, held_out, steps)
    logits = model.apply(params, test[0])
    sampled = reg.mc_dropout(
        sample_key, model, params, test[0], num_samples=100, summarize="logits"
    )
    temperature = validation.fit_temperature(model.apply(params, held_out[0]), held_out[1])
    return test[1], {
        "dropout off": logits,
        "MC dropout": jnp.log(sampled.mean),
        "temperature scaling": logits / temperature,
    }


def calibration(axes, steps, seeds):
    """Returns each method's test loss and calibration error for each seed, and draws the first."""
    results = {}
    for seed in range(seeds):
        labels, predictions = classify(seed, steps)
        for name, logits in predictions.items():
            error = validation.calibration_error(logits, labels)
            results.setdefault(name, []).append((cross_entropy(logits, labels).mean(), error))
            if seed == 0:
                validation.plot_reliability(logits, labels, label=name, ax=axes)
    return results


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--seeds", type=int, default=5, help="for the digits")
    parser.add_argument("--output", default="mc_dropout.png")
    arguments = parser.parse_args(argv)
    figure = Figure(figsize=(9, 3.5), layout="constrained")
    left, right = figure.subplots(1, 2)
    near, far = regression(left, arguments.steps)
    print(f"predicted deviation: {near:.3f} at the data, {far:.3f} far from it")
    results = calibration(right, arguments.steps, arguments.seeds)
    for name, scores in results.items():
        loss, error = (f"{np.mean(s):.3f} +- {np.std(s):.3f}" for s in np.transpose(scores))
        print(f"{name}: test loss {loss}, calibration error {error}")
    figure.savefig(arguments.output, dpi=100)
    return near, far, results


if __name__ == "__main__":
    main()
