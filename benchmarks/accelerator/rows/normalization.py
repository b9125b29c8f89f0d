"""Batch and group normalization beside Flax's layers."""

import flax.linen as nn
import jax
import jax.numpy as jnp

import jaxreg
from benchmarks.accelerator.row import Budget, Row, key, normal
from jaxreg import linen as reg

MAPS, LATE, DENSE, TEXT = (128, 56, 56, 64), (128, 7, 7, 2048), (8192, 1024), (32, 2048, 512)


def norm(name, kind, options, shape, *, masked=False, dtype=jnp.bfloat16, **row):
    """Our Linen layer and Flax's, on the same variables."""

    def apply(api):
        layer = getattr(api, kind)(**options, dtype=dtype)

        def function(x, params, state, lengths):
            mask = None
            if masked:
                mask = jnp.arange(shape[1])[:, None] < lengths[:, None, None]
                # Flax's group norm takes only a mask of the whole shape.
                mask = jnp.broadcast_to(mask, shape) if api is nn else mask
            return layer.apply({"params": params, **state}, x, mask=mask, mutable="batch_stats")

        return function

    def arguments():
        x = normal(shape, dtype)
        state = getattr(nn, kind)(**options).init(key(), x)
        return x, state.pop("params"), state, jnp.full(shape[0], shape[1] * 3 // 4)

    return Row(name, apply(reg), apply(nn), arguments, wrt=(0, 1), against="Flax", **row)


BATCH = "BatchNorm", {"use_running_average": False}
GROUP = "GroupNorm", {"num_groups": 32}
SHARDED = {"mesh": {"data": 8}, "specs": (jax.P("data"), jax.P(), jax.P(), jax.P("data"))}
PER_GROUP = Budget(1.01, why="one small array of sums is read twice, for the mean and for the bias")
ROWS = [
    norm("batch_norm", *BATCH, MAPS, covers=("linen.BatchNorm", "nnx.BatchNorm")),
    norm("batch_norm[float32]", *BATCH, MAPS, dtype=jnp.float32),
    norm("batch_norm[7x7]", *BATCH, LATE),
    norm("batch_norm[dense]", *BATCH, DENSE),
    norm("batch_norm[mask]", *BATCH, TEXT, masked=True),
    norm("batch_norm[frozen]", "BatchNorm", {"use_running_average": True}, MAPS),
    norm(
        "batch_norm[sharded]",
        *BATCH,
        (1024, 56, 56, 64),
        budget=Budget(collectives=2),
        gradient_budget=Budget(collectives=4),
        **SHARDED,
    ),
    norm(
        "group_norm",
        *GROUP,
        MAPS,
        covers=("tracked_group_norm", "linen.GroupNorm", "nnx.GroupNorm"),
    ),
    norm("group_norm[float32]", *GROUP, MAPS, dtype=jnp.float32),
    norm("group_norm[7x7]", *GROUP, LATE, gradient_budget=PER_GROUP),
    norm("group_norm[dense]", *GROUP, DENSE),
    norm("group_norm[mask]", *GROUP, TEXT, masked=True),
]


def fold(kernel, mean, var, scale, bias):
    gain = scale * jax.lax.rsqrt(var + 1e-5)
    return kernel * gain, bias - mean * gain


ROWS += [
    Row(
        "fold_batch_norm",
        lambda kernel, mean, var, *affine: jaxreg.fold_batch_norm(
            kernel, None, jaxreg.BatchStats(mean, var), *affine
        ),
        fold,
        lambda: (normal((3, 3, 512, 512), jnp.float32), *[jnp.ones(512)] * 4),
        (0, 3, 4),
    ),
]
