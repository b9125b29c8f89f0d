"""Monte Carlo dropout on networks built from stock Flax layers.

Left: on a curve with a gap in its data, the band widens away from the data. Right: on
scikit-learn's digits (Alpaydin and Kaynak, 1998), how well confidence matches accuracy.
"""

import argparse

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from matplotlib.figure import Figure
from sklearn.datasets import load_digits

from jaxreg import ensemble, validation
from jaxreg import linen as reg


class Mlp(nn.Module):
    outputs: int
    rate: float

    @nn.compact
    def __call__(self, x, train=False):
        for _ in range(2):
            x = nn.relu(nn.Dense(128, bias_init=nn.initializers.normal(0.5))(x))
            x = nn.Dropout(self.rate, deterministic=not train)(x)
        return nn.Dense(self.outputs)(x)


def fit(key, model, loss, x, y, steps):
    tx = optax.adam(optax.cosine_decay_schedule(5e-3, steps))

    def step(carry, key):
        params, state = carry
        gradient = jax.grad(
            lambda p: loss(model.apply(p, x, True, rngs={"dropout": key}), y).mean()
        )(params)
        updates, state = tx.update(gradient, state)
        return (optax.apply_updates(params, updates), state), None

    params = model.init(key, x)
    return jax.lax.scan(step, (params, tx.init(params)), jax.random.split(key, steps))[0][0]


def regression(axes, steps):
    """Returns the mean predicted deviation at the data, and two units or more beyond it."""
    rng = np.random.default_rng(0)
    x = (rng.choice([-1.25, 1.25], 60) + rng.uniform(-0.6, 0.6, 60))[:, None]
    y = np.sin(2 * x) + 0.05 * rng.normal(size=x.shape)
    model, grid = Mlp(1, 0.2), np.linspace(-5, 5, 201)
    params = fit(jax.random.key(0), model, optax.squared_error, x, y, steps)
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


def calibration(axes, steps):
    """Returns each method's test loss and expected calibration error."""
    x, y = load_digits(return_X_y=True)
    x, model = x / 16, Mlp(10, 0.5)
    loss = optax.softmax_cross_entropy_with_integer_labels
    train, held_out, test = slice(200), slice(200, 400), slice(400, None)
    params = fit(jax.random.key(0), model, loss, x[train], y[train], steps)
    logits = model.apply(params, x)
    samples = reg.mc_dropout(jax.random.key(1), model, params, x, num_samples=100)
    temperature = validation.fit_temperature(logits[held_out], y[held_out])
    predictions = {
        "dropout off": logits,
        "MC dropout": jnp.log(ensemble.uncertainty(samples, "logits").mean),
        "temperature scaling": logits / temperature,
    }
    results = {}
    for name, each in predictions.items():
        pair = each[test], y[test]
        results[name] = loss(*pair).mean(), validation.calibration_error(*pair)
        validation.plot_reliability(*pair, label=name, ax=axes)
    return results


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--output", default="mc_dropout.png")
    arguments = parser.parse_args(argv)
    figure = Figure(figsize=(9, 3.5), layout="constrained")
    left, right = figure.subplots(1, 2)
    near, far = regression(left, arguments.steps)
    print(f"predicted deviation: {near:.3f} at the data, {far:.3f} far from it")
    results = calibration(right, arguments.steps)
    for name, (loss, error) in results.items():
        print(f"{name}: test loss {loss:.3f}, calibration error {error:.3f}")
    figure.savefig(arguments.output, dpi=100)
    return near, far, results


if __name__ == "__main__":
    main()
