"""Ensembles over a fit function of your own."""

from jaxreg.ensemble._bagging import Bagging, bagging
from jaxreg.ensemble._boosting import Boosting, boosting
from jaxreg.ensemble._bootstrap import Bootstrap, bootstrap

__all__ = ["Bagging", "Boosting", "Bootstrap", "bagging", "boosting", "bootstrap"]
