"""Which leaves of a pytree a regularizer touches.

Wherever jaxreg takes `select=`, pass a selector from this module, a predicate, an NNX filter or a
pytree of booleans. Selectors combine with `|`, `&`, `-` and `~`. Only floating-point leaves are
ever selected.

>>> import numpy as np
>>> from jaxreg import select
>>> dense = {"kernel": np.ones((4, 2)), "bias": np.ones(2)}
>>> params = {"body": dense, "head": dense}
>>> select.mask(select.weights - select.matching("head/*"), params)
{'body': {'bias': False, 'kernel': True}, 'head': {'bias': False, 'kernel': False}}
"""

from jaxreg.select._mask import describe, mask
from jaxreg.select._selectors import Selector, as_selector, everything, matching, weights

__all__ = ["Selector", "as_selector", "describe", "everything", "mask", "matching", "weights"]
