"""Rules that say when to stop training, and keep the best parameters seen."""

from jaxreg.stopping._rules import (
    early_stopping,
    retraining,
    stop_after,
    stop_when_converged,
    stop_when_diverging,
)
from jaxreg.stopping._state import StoppingState
from jaxreg.stopping._stopper import Stopper

__all__ = [
    "Stopper",
    "StoppingState",
    "early_stopping",
    "retraining",
    "stop_after",
    "stop_when_converged",
    "stop_when_diverging",
]
