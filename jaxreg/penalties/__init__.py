"""Penalties on weights. Each serves as a term of a loss, as a gradient and as a proximal map."""

from jaxreg.penalties._norms import elastic_net, group_lasso, l1, l2
from jaxreg.penalties._penalty import Penalty
from jaxreg.penalties._sparsity import Sparsity, sparsity
from jaxreg.penalties._tie import tie

__all__ = ["Penalty", "Sparsity", "elastic_net", "group_lasso", "l1", "l2", "sparsity", "tie"]
