"""Input scalers, fitted to training rows. Each is a pytree with `transform` and `inverse`."""

from jaxreg.scalers._min_max import MinMax, fit_min_max
from jaxreg.scalers._pca import PCA, fit_pca
from jaxreg.scalers._z_score import ZScore, fit_z_score

__all__ = ["PCA", "MinMax", "ZScore", "fit_min_max", "fit_pca", "fit_z_score"]
