"""What the Linen and NNX `Standout` do alike."""

from typing import Any

from jax import Array
from jax.typing import ArrayLike

from jaxreg._core import checks
from jaxreg.noise import standout


def layer_standout(layer: Any, key: Array | None, x: ArrayLike, deterministic: ArrayLike) -> Array:
    """What a Linen or NNX `Standout` returns."""
    checks.function("layer", layer.layer, "x")
    checks.function("activation", layer.activation, "pre_activations")
    x = checks.array("x", x)
    pre_activations = layer.layer(x)
    return standout(
        key,
        layer.activation(pre_activations),
        pre_activations if layer.gate is None else layer.gate(x),
        alpha=layer.alpha,
        beta=layer.beta,
        straight_through=layer.gate is not None,
        deterministic=deterministic,
        axis_name=layer.axis_name,
    )
