"""Regularization for JAX, as pure functions with explicit PRNG keys."""

from jaxreg import select
from jaxreg.penalties import Penalty, elastic_net, group_lasso, l1, l2, tie
from jaxreg.stopping import (
    Stopper,
    StoppingState,
    early_stopping,
    retraining,
    stop_after,
    stop_when_converged,
    stop_when_diverging,
)

__all__ = [
    "Penalty",
    "Stopper",
    "StoppingState",
    "early_stopping",
    "elastic_net",
    "group_lasso",
    "l1",
    "l2",
    "retraining",
    "select",
    "stop_after",
    "stop_when_converged",
    "stop_when_diverging",
    "tie",
]
