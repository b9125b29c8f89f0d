"""jaxreg as Flax NNX layers."""

from jaxreg.nnx._attention import attention_fn
from jaxreg.nnx._batch_norm_tools import fold_batch_norm, freeze_batch_norm, recompute_batch_stats
from jaxreg.nnx._drop_connect import DropConnect
from jaxreg.nnx._drop_path import DropPath
from jaxreg.nnx._dropout import (
    AlphaDropout,
    DropBlock,
    Dropout,
    GaussianDropout,
    GaussianNoise,
    NEFTune,
    SpatialDropout,
    VariationalDropout,
)
from jaxreg.nnx._embedding import EmbeddingDropout, TiedEmbedding
from jaxreg.nnx._mc_dropout import mc_dropout
from jaxreg.nnx._normalization import BatchNorm, GroupNorm
from jaxreg.nnx._recurrent import VariationalRNN
from jaxreg.nnx._standout import Standout

__all__ = [
    "AlphaDropout",
    "BatchNorm",
    "DropBlock",
    "DropConnect",
    "DropPath",
    "Dropout",
    "EmbeddingDropout",
    "GaussianDropout",
    "GaussianNoise",
    "GroupNorm",
    "NEFTune",
    "SpatialDropout",
    "Standout",
    "TiedEmbedding",
    "VariationalDropout",
    "VariationalRNN",
    "attention_fn",
    "fold_batch_norm",
    "freeze_batch_norm",
    "mc_dropout",
    "recompute_batch_stats",
]
