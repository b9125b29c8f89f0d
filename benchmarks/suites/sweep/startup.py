"""What a user waits for once: the import, and the compilation of a deep model."""

import subprocess
import sys

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import nnx

import jaxreg.linen
import jaxreg.nnx
from benchmarks.harness import Entry, Race
from benchmarks.layers import KEY
from benchmarks.suites.sweep.row import unchecked

DEPTH, WIDTH = 48, 64


def importing(modules):
    return Entry(
        lambda: subprocess.check_call([sys.executable, "-c", f"import {modules}"]), jit=False
    )


def compiling(loss, params):
    def cold():
        jax.clear_caches()
        jax.jit(jax.grad(loss, has_aux=True)).lower(params, KEY, jnp.ones((32, WIDTH))).compile()

    return Entry(cold, jit=False)


def in_linen(api):
    def layer():
        return [
            nn.Dense(WIDTH),
            api.BatchNorm(False),
            nn.relu,
            api.Dropout(0.1, deterministic=False),
        ]

    model = nn.Sequential([part for _ in range(DEPTH) for part in layer()])
    shapes = jax.eval_shape(model.init, KEY, jnp.ones((32, WIDTH)))

    def loss(variables, key, x):
        y, stats = model.apply(variables, x, rngs=key, mutable="batch_stats")
        return y.sum(), stats

    return compiling(loss, shapes)


def in_nnx(api):
    def layer(rngs):
        linear, norm = nnx.Linear(WIDTH, WIDTH, rngs=rngs), api.BatchNorm(WIDTH, rngs=rngs)
        return [linear, norm, nnx.relu, api.Dropout(0.1)]

    rngs = nnx.Rngs(0)
    graph, state = nnx.split(nnx.Sequential(*(part for _ in range(DEPTH) for part in layer(rngs))))

    def loss(state, key, x):
        model = nnx.merge(graph, state, copy=True)
        return model(x, rngs=nnx.Rngs(key)).sum(), nnx.state(model, nnx.BatchStat)

    return compiling(loss, state)


def races():
    def race(work, ours, theirs):
        return Race(work, {"jaxreg": ours}, {"without jaxreg": theirs}, unchecked, least_rounds=3)

    for ours, theirs in (
        ("jaxreg", "jax"),
        ("jaxreg.augment, jaxreg.optim", "optax"),
        ("jaxreg.linen", "flax.linen"),
        ("jaxreg.nnx", "flax.nnx"),
    ):
        yield race(f"`import {ours}`; `import {theirs}`", importing(ours), importing(theirs))
    yield race(f"compile {DEPTH} layers, Linen", in_linen(jaxreg.linen), in_linen(nn))
    yield race(f"compile {DEPTH} layers, NNX", in_nnx(jaxreg.nnx), in_nnx(nnx))
