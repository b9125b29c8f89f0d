"""Finding out whether a model overfits, and choosing how much to regularize it."""

from jaxreg.validation._bias_variance import BiasVariance, bias_variance
from jaxreg.validation._calibration import calibration_error, fit_temperature
from jaxreg.validation._candidates import grid
from jaxreg.validation._cross_validate import CrossValidation, cross_validate
from jaxreg.validation._diagnose import Diagnosis, diagnose
from jaxreg.validation._folds import Fold, k_fold
from jaxreg.validation._plots import (
    plot_coefficient_path,
    plot_learning_curves,
    plot_reliability,
    plot_validation_curve,
)

__all__ = [
    "BiasVariance",
    "CrossValidation",
    "Diagnosis",
    "Fold",
    "bias_variance",
    "calibration_error",
    "cross_validate",
    "diagnose",
    "fit_temperature",
    "grid",
    "k_fold",
    "plot_coefficient_path",
    "plot_learning_curves",
    "plot_reliability",
    "plot_validation_curve",
]
