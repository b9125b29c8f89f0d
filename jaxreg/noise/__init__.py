"""The dropout family."""

from jaxreg.noise._alpha import alpha_dropout
from jaxreg.noise._attention import dropout_attention
from jaxreg.noise._drop_block import drop_block
from jaxreg.noise._drop_connect import drop_connect, mixout
from jaxreg.noise._drop_path import drop_path, drop_path_rates
from jaxreg.noise._dropout import classic_dropout, dropout, spatial_dropout, variational_dropout
from jaxreg.noise._embedding import embedding_dropout
from jaxreg.noise._gaussian import gaussian_dropout, gaussian_noise
from jaxreg.noise._neftune import neftune
from jaxreg.noise._standout import standout

__all__ = [
    "alpha_dropout",
    "classic_dropout",
    "drop_block",
    "drop_connect",
    "drop_path",
    "drop_path_rates",
    "dropout",
    "dropout_attention",
    "embedding_dropout",
    "gaussian_dropout",
    "gaussian_noise",
    "mixout",
    "neftune",
    "spatial_dropout",
    "standout",
    "variational_dropout",
]
