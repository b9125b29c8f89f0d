import jaxreg
from tests.contracts.calls.table import add, floats, layers

AFFINE = {"scale": floats(4), "bias": floats(4), "mask": floats(6, 1) > 0.2}
add("batch_norm", stats=jaxreg.BatchStats.init(4), **AFFINE)
add("tracked_group_norm", stats=jaxreg.BatchStats.init(2), **AFFINE)
add("group_norm", **AFFINE)
add("BatchStats", jaxreg.BatchStats.init, shape=4)
NORM = {"use_running_average": False, "momentum": 0.9, "epsilon": 1e-5}
layers("BatchNorm", NORM | {"axis": -1}, nnx_sizes=[4])
layers("GroupNorm", NORM | {"num_groups": 2, "track_stats": True}, nnx_sizes=[4])
