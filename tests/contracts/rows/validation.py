import jax
import jax.numpy as jnp
import numpy as np

from jaxreg import validation
from tests.contracts.row import Row, not_numeric
from tests.contracts.rows import ensemble


def fit(scale, x, weights):
    return scale.astype(x.dtype) * (weights.astype(x.dtype) @ x) / len(x)


def score(model, x):
    return (x - model[None]) ** 2


def cross_validate(key, x, _=None):
    return validation.cross_validate(
        fit, score, x, [0.5, 1.0], validation.k_fold(key, 8, 3), chunk_size=6
    )


def k_fold(key, x, _):
    folds = validation.k_fold(key, 8, 3, stratify=[0, 0, 0, 1, 1, 1, 1, 1])
    return x * jnp.concatenate(folds[0])[:, None].astype(x.dtype)


def bias_variance(key, x, _):
    return validation.bias_variance(
        key, ensemble.fit, ensemble.predict, (x, x), (x, x), 3, chunk_size=2
    )


def calibrated(function):
    """The logits favour the label, but not in every row."""
    labels = np.array([0, 1, 2, 3, 0, 1, -100, 3])
    favoured = 1 + 3 * np.eye(4)[[0, 1, 2, 3, 1, 1, 2, 0]]
    return lambda key, x, _: function(x * favoured.astype(x.dtype), labels, ignore_index=-100)


SUMMARY = {"shape": (8, 4), "keeps_sharding": False, "collectives": None, "widens": True}
ON_HOST = [
    "diagnose",
    "plot_coefficient_path",
    "plot_learning_curves",
    "plot_reliability",
    "plot_validation_curve",
]

ROWS = [
    Row("validation.k_fold", k_fold, (8, 4), golden=0.0972, collectives=None),
    Row("validation.cross_validate", cross_validate, golden=0.0394, **SUMMARY),
    Row("validation.calibration_error", calibrated(validation.calibration_error), **SUMMARY),
    Row("validation.fit_temperature", calibrated(validation.fit_temperature), **SUMMARY),
    Row("validation.bias_variance", bias_variance, golden=0.1486, **SUMMARY),
    not_numeric(
        "validation.CrossValidation",
        "a result",
        lambda: cross_validate(jax.random.key(0), jnp.ones((8, 4))),
    ),
    not_numeric("validation.grid", "only repeats the values it is given"),
    *(
        not_numeric(f"validation.{name}", "a result")
        for name in ["BiasVariance", "Diagnosis", "Fold"]
    ),
    *(not_numeric(f"validation.{name}", "runs on the host") for name in ON_HOST),
]
