"""Batch and group normalization in training mode, on every shape that three networks give them."""

import functools

import flax.linen as nn
import jax

import jaxreg.linen
from benchmarks import layers
from benchmarks.harness import Race

RESNET = {112: [64], 56: [64, 128, 256], 28: [128, 256, 512], 14: [256, 512, 1024], 7: [512, 2048]}
SHAPES = {
    "ResNet-50": [(8, side, side, width) for side, widths in RESNET.items() for width in widths],
    "U-Net": [(2, 256 >> level, 256 >> level, 64 << level) for level in range(5)],
    "MLP": [(64, 256), (256, 512), (512, 1024), (1024, 2048)],
}
NORMS = {"BatchNorm": {"use_running_average": False}, "GroupNorm": {"num_groups": 32}}


def entry(layer, x, gradient):
    state = jax.tree.map(
        lambda leaf: layers.normal(leaf.shape), jax.eval_shape(layer.init, layers.KEY, x)
    )

    def forward(params, state, x):
        return layer.apply({"params": params, **state}, x, mutable="batch_stats")

    return layers.passes(forward, state.pop("params"), state, x, gradient)


def races(name, dtype, gradient):
    for network, shapes in SHAPES.items():
        for shape in shapes:
            x, options = layers.normal(shape, dtype), NORMS[name] | {"dtype": dtype}
            yield Race(
                f"{network} {'x'.join(map(str, shape))}",
                ours={"jaxreg": entry(getattr(jaxreg.linen, name)(**options), x, gradient)},
                peers={"Flax": entry(getattr(nn, name)(**options), x, gradient)},
                agree=layers.same_output(0.02),
                seconds_each=0.2,
            )


OPERATIONS = {
    f"`{name}`, {dtype}, {'with its gradients' if gradient else 'forward'}": functools.partial(
        races, name, dtype, gradient
    )
    for name in NORMS
    for dtype, gradient in (("float32", True), ("bfloat16", True), ("float32", False))
}
