import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from flax import nnx

import jaxreg
from jaxreg import linen as L
from jaxreg import nnx as N
from tests.contracts.calls.table import ROWS, add, floats, layers

AFFINE = {"scale": floats(4), "bias": floats(4), "mask": floats(6, 1) > 0.2}
add("batch_norm", stats=jaxreg.BatchStats.init(4), **AFFINE)
add("tracked_group_norm", stats=jaxreg.BatchStats.init(2), **AFFINE)
add("group_norm", **AFFINE)
add("BatchStats", jaxreg.BatchStats.init, shape=4)
NORM = {"use_running_average": False, "momentum": 0.9, "epsilon": 1e-5}
layers(
    "BatchNorm",
    NORM | {"axis": -1, "frozen": False, "ghost_size": 2, "unbiased": True},
    nnx_sizes=[4],
)
layers("GroupNorm", NORM | {"num_groups": 2, "track_stats": True}, nnx_sizes=[4])
add(
    "fold_batch_norm",
    kernel=floats(3, 4),
    kernel_bias=floats(4),
    stats=jaxreg.BatchStats.init(4),
    **AFFINE,
)
SCALE = floats(4)


def linen_model():
    model = nn.Sequential([nn.Dense(4, use_bias=False), nn.BatchNorm(False)])
    params = {"layers_0": {"kernel": np.diag(SCALE)}, "layers_1": {"scale": SCALE, "bias": SCALE}}
    return model, {"params": params, "batch_stats": {"layers_1": {"mean": SCALE, "var": SCALE}}}


def nnx_model():
    rngs = nnx.Rngs(0)
    dense = nnx.Linear(4, 4, kernel_init=lambda *_: jnp.diag(SCALE), rngs=rngs)
    return nnx.Sequential(dense, nnx.BatchNorm(4, rngs=rngs))


def in_nnx_recomputed(batches, layers="*"):
    N.recompute_batch_stats(model := nnx_model(), batches, layers=layers)
    return model.layers[1].var[...]


BATCHES = (ROWS, ROWS)
add(
    "linen.freeze_batch_norm",
    lambda layers="*": L.freeze_batch_norm(linen_model()[0], layers)(linen_model()[1], ROWS),
)
add(
    "linen.recompute_batch_stats",
    lambda layers="*": L.recompute_batch_stats(*linen_model(), BATCHES, layers=layers),
)
add(
    "linen.fold_batch_norm",
    lambda layers="*": L.fold_batch_norm(*linen_model(), ROWS, layers=layers)[1],
)
add(
    "nnx.freeze_batch_norm",
    lambda layers="*", frozen=True: N.freeze_batch_norm(nnx_model(), layers, frozen=frozen)(ROWS),
)
add("nnx.recompute_batch_stats", lambda layers="*": in_nnx_recomputed(BATCHES, layers))
add(
    "nnx.fold_batch_norm",
    lambda layers="*": N.fold_batch_norm(nnx_model(), ROWS, layers=layers)(ROWS),
)
