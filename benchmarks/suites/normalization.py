"""Batch and group normalization in training mode."""

import flax.linen as nn
import jax.numpy as jnp
import torch
from flax import nnx

import jaxreg
import jaxreg.linen
import jaxreg.nnx
from benchmarks import layers
from benchmarks.harness import Race

SHAPES = [(32, 8, 8, 32), (32, 32, 32, 64), (64, 56, 56, 64), (1, 75, 113, 96)]
GROUPS = 16


def race(work, x, gradient, function, state, name, options, torch_layer):
    channels = x.shape[-1]
    affine = jnp.ones(channels), jnp.zeros(channels)

    def both(linen_api, nnx_api):
        return (
            layers.linen(getattr(linen_api, name)(**options, dtype=x.dtype), x, gradient),
            layers.nnx_(
                getattr(nnx_api, name)(channels, **options, dtype=x.dtype, rngs=nnx.Rngs(0)),
                x,
                gradient,
            ),
        )

    ours, flax = both(jaxreg.linen, jaxreg.nnx), both(nn, nnx)
    return Race(
        work,
        ours={
            "function": layers.passes(function, affine, state, x, gradient),
            "Linen": ours[0],
            "NNX": ours[1],
        },
        peers={"Flax Linen": flax[0], "Flax NNX": flax[1]},
        others={
            "PyTorch": layers.eager_torch(torch_layer, x, gradient, list(torch_layer.parameters()))
        },
        floor=layers.copying(x, gradient),
        agree=layers.same_output(0.02),
        seconds_each=0.15,
    )


def batch_norm(shapes=SHAPES):
    def function(affine, stats, x):
        return jaxreg.batch_norm(x, stats, *affine)

    for work, x, gradient in layers.cases(shapes):
        stats, peer = jaxreg.BatchStats.init(x.shape[-1]), torch.nn.BatchNorm2d(x.shape[-1])
        yield race(
            work, x, gradient, function, stats, "BatchNorm", {"use_running_average": False}, peer
        )


def group_norm(shapes=SHAPES):
    def function(affine, state, x):
        return jaxreg.group_norm(x, *affine, num_groups=GROUPS), state

    for work, x, gradient in layers.cases(shapes):
        peer = torch.nn.GroupNorm(GROUPS, x.shape[-1])
        yield race(work, x, gradient, function, (), "GroupNorm", {"num_groups": GROUPS}, peer)


TABLES = {"batch_norm": batch_norm, "group_norm": group_norm}
