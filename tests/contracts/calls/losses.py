import numpy as np

from tests.contracts.calls.table import CALLS, add, floats, plainly

WHERE = np.ones(3, bool)
HEAD = {"hidden": floats(4, 5), "kernel": floats(5, 3), "bias": floats(3), "soft_cap": 3.0}

add("smoothed_cross_entropy", where=WHERE, class_weights=floats(3))
add("smoothed_binary_cross_entropy", labels=floats(4, 3), positive_weight=floats(3), where=WHERE)
plainly("", "entropy kl_divergence", reference=floats(4, 3)[::-1], where=WHERE)
plainly("", "linear_cross_entropy token_statistics", weights=floats(4), where=WHERE, **HEAD)
# The mean is not a part of the batch, as the results in test_shard_map.py are. See tests/losses.
del CALLS["linear_cross_entropy"].arguments["axis_name"]
