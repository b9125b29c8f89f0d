"""Batch and group normalization."""

from jaxreg.normalization._batch_norm import batch_norm
from jaxreg.normalization._fold import fold_batch_norm
from jaxreg.normalization._group_norm import group_norm, tracked_group_norm
from jaxreg.normalization._running import BatchStats

__all__ = ["BatchStats", "batch_norm", "fold_batch_norm", "group_norm", "tracked_group_norm"]
