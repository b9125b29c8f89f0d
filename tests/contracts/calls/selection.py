import jax
import numpy as np

from jaxreg import ensemble, validation
from tests.contracts.calls.table import CALLS, CURVE, KEY, ROWS, add, floats, plainly


def fit(key, x, y):
    return (x * y).mean(0)


def predict(model, x):
    return x * model


def cross_validated():
    return CALLS["validation.cross_validate"].function(
        **CALLS["validation.cross_validate"].arguments
    )


MEMBERS = {"fit": fit, "predict": predict, "x": ROWS, "y": ROWS}
add("ensemble.bagging", use=lambda bag: bag.predict(ROWS), num_members=2, **MEMBERS)
add("ensemble.boosting", use=lambda model: model.predict(ROWS), num_stages=2, **MEMBERS)
add("ensemble.Bagging", ensemble.bagging(KEY, fit, predict, ROWS, ROWS, 2).predict, x=ROWS)
add("ensemble.Boosting", ensemble.boosting(KEY, fit, predict, ROWS, ROWS, 2).predict, x=ROWS)
add("ensemble.bootstrap", n=8)
add("ensemble.monte_carlo", f=jax.random.uniform)
add("ensemble.uncertainty", samples=ROWS, kind="logits")
add("validation.bias_variance", train=(ROWS, ROWS), test=(ROWS, ROWS), num_fits=2, **MEMBERS)
add("validation.k_fold", n=8, k=2, stratify=np.arange(8) % 2)
add("validation.grid", lambda rate: validation.grid(rate=rate), rate=CURVE)
add(
    "validation.cross_validate",
    use=lambda result: result.scores,
    fit=lambda scale, x, weights: scale * (weights @ x),
    score=lambda model, x: ((x - model) ** 2).sum(1),
    data=ROWS,
    candidates=CURVE,
    folds=validation.k_fold(None, 8, 2),
)
ON_HOST = {"use": lambda _: (), "train": CURVE, "validation": CURVE}
plainly("validation.", "diagnose plot_learning_curves", **ON_HOST)
plainly("validation.", "calibration_error fit_temperature")
add("validation.plot_reliability", **ON_HOST)
add("validation.plot_coefficient_path", strengths=CURVE, coefficients=floats(5, 3), **ON_HOST)
add("validation.plot_validation_curve", result=cross_validated(), values=CURVE, **ON_HOST)
