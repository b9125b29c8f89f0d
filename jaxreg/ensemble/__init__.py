"""Ensembles over a fit function of your own."""

from jaxreg.ensemble._bagging import Bagging, bagging
from jaxreg.ensemble._boosting import Boosting, boosting
from jaxreg.ensemble._bootstrap import Bootstrap, bootstrap
from jaxreg.ensemble._monte_carlo import monte_carlo
from jaxreg.ensemble._uncertainty import Uncertainty, uncertainty

__all__ = [
    "Bagging",
    "Boosting",
    "Bootstrap",
    "Uncertainty",
    "bagging",
    "boosting",
    "bootstrap",
    "monte_carlo",
    "uncertainty",
]
