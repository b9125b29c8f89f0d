"""jaxreg as Flax Linen layers."""

from jaxreg.linen._attention import attention_fn
from jaxreg.linen._batch_norm_tools import fold_batch_norm, freeze_batch_norm, recompute_batch_stats
from jaxreg.linen._drop_connect import DropConnect
from jaxreg.linen._drop_path import DropPath
from jaxreg.linen._dropout import (
    AlphaDropout,
    DropBlock,
    Dropout,
    GaussianDropout,
    GaussianNoise,
    NEFTune,
    SpatialDropout,
    VariationalDropout,
)
from jaxreg.linen._embedding import EmbeddingDropout, TiedEmbedding
from jaxreg.linen._mc_dropout import mc_dropout
from jaxreg.linen._normalization import BatchNorm, GroupNorm
from jaxreg.linen._recurrent import VariationalRNN
from jaxreg.linen._standout import Standout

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
