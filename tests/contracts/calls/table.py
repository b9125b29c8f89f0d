"""A valid call of every public function and layer, with a value for each of its parameters."""

import importlib
import inspect
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
from flax import nnx

import jaxreg
from jaxreg import linen as L
from jaxreg import nnx as N
from jaxreg import select


def floats(*shape):
    return np.random.default_rng(shape).uniform(0.05, 0.95, shape).astype(np.float32)


KEY, MAPS, IMAGES, ROWS = jax.random.key(0), floats(4, 6, 6, 4), floats(4, 6, 6, 3), floats(8, 4)
LABELS, CURVE = np.array([0, 2, 1, 2]), floats(5)
PARAMS = {"kernel": ROWS, "bias": floats(4)}
# A parameter takes the value under its name here, unless its call gives another. The remaining
# ones keep their defaults.
USUAL = {
    "key": KEY,
    "x": MAPS,
    "images": IMAGES,
    "labels": LABELS,
    "logits": floats(4, 3),
    "features": floats(4, 3),
    "neighbors": floats(4, 2, 3),
    "params": PARAMS,
    "penalty": jaxreg.l1(0.1),
    "selector": select.weights,
    "num_classes": 3,
    **dict.fromkeys(["rate", "stddev", "strength", "smoothing", "factor", "shift", "degrees"], 0.3),
    **dict.fromkeys(["max_rate", "limit", "learning_rate", "threshold", "max_gap"], 0.3),
    **dict.fromkeys(["patience", "depth", "num_samples", "num_groups", "chunk_size"], 2),
    **dict.fromkeys(["size", "bits"], 4),
}


class Call(NamedTuple):
    """`use(function(**arguments))` gives arrays. The first `positional` may go by position."""

    function: Callable
    arguments: dict
    use: Callable
    positional: int

    @property
    def masks(self):
        return self.arguments.keys() & {"mask", "where"}

    def run(self, **changes):
        return self.use(self.function(**self.arguments | changes))


CALLS = {}


def add(name, function=None, use=lambda result: result, **given):
    module, _, attribute = name.rpartition(".")
    function = function or getattr(
        importlib.import_module(f"jaxreg.{module}".rstrip(".")), attribute
    )
    arguments, positional = {}, 0
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL):
            value = (USUAL | given).get(parameter.name, parameter.default)
            assert value is not parameter.empty, (name, parameter.name)
            arguments[parameter.name] = value
            positional += parameter.kind is parameter.POSITIONAL_OR_KEYWORD
    CALLS[name] = Call(function, arguments, use, positional)


def plainly(module, names, **options):
    for name in names.split():
        add(f"{module}{name}", **options)


def layers(name, options, linen_only=None, nnx_only=None, x=MAPS, sizes=(), nnx_sizes=()):
    """A layer as a function of its input and options, in each API. Flax checks its own sizes."""

    def in_linen(x, **options):
        layer = getattr(L, name)(*sizes, **options)
        y, variables = layer.init_with_output(KEY, x)
        # This one drops nothing while it is initialized.
        return layer.apply(variables, x, rng=KEY) if name == "DropConnect" else y

    def in_nnx(x, **options):
        # A layer inside is copied, so that no state outlives a trace.
        options = jax.tree.map(lambda leaf: leaf, options)
        return getattr(N, name)(*sizes, *nnx_sizes, **options, rngs=nnx.Rngs(0))(x)

    for api, function, own in (("linen", in_linen, linen_only), ("nnx", in_nnx, nnx_only)):
        CALLS[f"{api}.{name}"] = Call(function, {"x": x} | options | (own or {}), lambda y: y, 0)
