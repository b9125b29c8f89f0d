"""Regularization for JAX, as pure functions with explicit PRNG keys."""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from jaxreg import select
from jaxreg.losses import (
    TokenStatistics,
    entropy,
    kl_divergence,
    linear_cross_entropy,
    smoothed_binary_cross_entropy,
    smoothed_cross_entropy,
    token_statistics,
)
from jaxreg.noise import (
    alpha_dropout,
    classic_dropout,
    drop_block,
    drop_connect,
    drop_path,
    drop_path_rates,
    dropout,
    dropout_attention,
    embedding_dropout,
    gaussian_dropout,
    gaussian_noise,
    mixout,
    neftune,
    spatial_dropout,
    standout,
    variational_dropout,
)
from jaxreg.normalization import (
    BatchStats,
    batch_norm,
    fold_batch_norm,
    group_norm,
    tracked_group_norm,
)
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

if TYPE_CHECKING:
    from jaxreg import augment as augment
    from jaxreg import ensemble as ensemble
    from jaxreg import linen as linen
    from jaxreg import nnx as nnx
    from jaxreg import optim as optim
    from jaxreg import validation as validation

# These load on first use, so that `import jaxreg` costs nothing for Flax or optax.
_LAZY = ("augment", "ensemble", "linen", "nnx", "optim", "validation")


def __getattr__(name: str) -> ModuleType:
    if name not in _LAZY:
        raise AttributeError(f"module 'jaxreg' has no attribute {name!r}")
    return importlib.import_module(f"jaxreg.{name}")


def __dir__() -> list[str]:
    return sorted({*globals(), *_LAZY})


__all__ = [
    "PCA",
    "BatchStats",
    "MinMax",
    "Penalty",
    "Sparsity",
    "Stopper",
    "StoppingState",
    "TokenStatistics",
    "ZScore",
    "alpha_dropout",
    "batch_norm",
    "classic_dropout",
    "drop_block",
    "drop_connect",
    "drop_path",
    "drop_path_rates",
    "dropout",
    "dropout_attention",
    "early_stopping",
    "elastic_net",
    "embedding_dropout",
    "entropy",
    "fit_min_max",
    "fit_pca",
    "fit_z_score",
    "fold_batch_norm",
    "gaussian_dropout",
    "gaussian_noise",
    "group_lasso",
    "group_norm",
    "kl_divergence",
    "l1",
    "l2",
    "linear_cross_entropy",
    "mixout",
    "neftune",
    "retraining",
    "select",
    "smoothed_binary_cross_entropy",
    "smoothed_cross_entropy",
    "sparsity",
    "spatial_dropout",
    "standout",
    "stop_after",
    "stop_when_converged",
    "stop_when_diverging",
    "tie",
    "token_statistics",
    "tracked_group_norm",
    "variational_dropout",
]
