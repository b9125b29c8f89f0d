"""Regularization for JAX, as pure functions with explicit PRNG keys."""

from jaxreg import select
from jaxreg.penalties import Penalty, Sparsity, elastic_net, group_lasso, l1, l2, sparsity, tie
from jaxreg.scalers import PCA, MinMax, ZScore, fit_min_max, fit_pca, fit_z_score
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
    "PCA",
    "MinMax",
    "Penalty",
    "Sparsity",
    "Stopper",
    "StoppingState",
    "ZScore",
    "early_stopping",
    "elastic_net",
    "fit_min_max",
    "fit_pca",
    "fit_z_score",
    "group_lasso",
    "l1",
    "l2",
    "retraining",
    "select",
    "sparsity",
    "stop_after",
    "stop_when_converged",
    "stop_when_diverging",
    "tie",
]
