import numpy as np

from tests.contracts.calls.table import plainly

plainly("", "smoothed_cross_entropy entropy", where=np.ones(3, bool))
