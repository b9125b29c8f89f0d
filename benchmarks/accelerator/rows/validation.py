"""Calibration on ImageNet's validation set, and resampling."""

import jax
import jax.numpy as jnp
import optax

from benchmarks.accelerator.row import Row, integers, key, normal
from jaxreg import ensemble, validation


def held_out():
    return normal((50_000, 1000)), integers((50_000,), 1000)


def binned_error(logits, labels):
    confidence = jax.nn.softmax(logits.astype("float32")).max(-1)
    gaps = (logits.argmax(-1) == labels) - confidence
    return abs(jnp.histogram(confidence, 15, (0, 1), gaps)[0]).sum() / len(labels)


def descended(logits, labels):
    """Fifty steps on the logarithm of the temperature."""

    def loss(log_t):
        scaled = logits.astype("float32") / jnp.exp(log_t)
        return optax.softmax_cross_entropy_with_integer_labels(scaled, labels).mean()

    return jnp.exp(jax.lax.fori_loop(0, 50, lambda _, t: t - 0.1 * jax.grad(loss)(t), 0.0))


def resampled(key):
    indices = jax.random.randint(key, (100, 100_000), 0, 100_000)
    return indices, jax.vmap(lambda rows: jnp.ones(100_000, bool).at[rows].set(False))(indices)


ROWS = [
    Row("validation.calibration_error", validation.calibration_error, binned_error, held_out),
    Row("validation.fit_temperature", validation.fit_temperature, descended, held_out),
    Row(
        "ensemble.bootstrap",
        lambda key: ensemble.bootstrap(key, 100_000, 100),
        resampled,
        lambda: (key(),),
    ),
]

WITHOUT_ROWS = {
    **dict.fromkeys(
        [
            "validation.cross_validate",
            "validation.bias_variance",
            "ensemble.bagging",
            "ensemble.boosting",
        ],
        "the work is in the user's own functions",
    ),
    **dict.fromkeys(["validation.grid", "validation.k_fold"], "lists settings or indices, once"),
    **dict.fromkeys(
        [
            "validation.diagnose",
            "validation.plot_coefficient_path",
            "validation.plot_learning_curves",
            "validation.plot_reliability",
            "validation.plot_validation_curve",
        ],
        "runs on the host",
    ),
}
