import jax
import jax.numpy as jnp

from jaxreg import ensemble
from tests.contracts.row import Row, not_numeric


def fit(key, x, y):
    return (x * y.astype(x.dtype)).mean(0)


def predict(model, x):
    return x * model[None]


def bag(key, x):
    return ensemble.bagging(key, fit, predict, x, x, 3)


def boost(key, x, shrinkage=0.3):
    return ensemble.boosting(key, fit, predict, x, x, 3, shrinkage=shrinkage, subsample=0.5)


def members(make):
    return lambda: {"members": make(jax.random.key(0), jnp.ones((8, 4))).members}


COMMON = {"shape": (8, 4), "collectives": None, "widens": True}

ROWS = [
    Row(
        "ensemble.bootstrap",
        lambda key, x, _: x * ensemble.bootstrap(key, 4, 8).indices.astype(x.dtype),
        (8, 4),
        golden=-2.5870,
        collectives=None,
    ),
    Row("ensemble.bagging", lambda key, x, _: bag(key, x).predict(x), golden=-0.1532, **COMMON),
    Row(
        "ensemble.boosting",
        lambda key, x, knob: boost(key, x, knob).predict(x),
        knob=0.3,
        bad_knobs=(-1.0,),
        golden=0.3231,
        **COMMON,
    ),
    not_numeric(
        "ensemble.Bootstrap", "a result", lambda: ensemble.bootstrap(jax.random.key(0), 4, 8)
    ),
    not_numeric("ensemble.Bagging", "a result", members(bag)),
    not_numeric("ensemble.Boosting", "a result", members(boost)),
]
