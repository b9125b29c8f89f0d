"""What the Linen and NNX `DropConnect` do alike."""

import inspect
from collections.abc import Callable
from typing import Any

from jax import Array
from jax.typing import ArrayLike

from jaxreg._core import bits, checks
from jaxreg.noise import drop_connect


def drop_weights(
    layer: Any, key: Array | None, params: Any, inputs: Any, deterministic: ArrayLike
) -> Any:
    """The parameters after dropout. Shards of the inputs share a mask only along `axis_name`."""
    if key is not None:
        key = bits.own_key(checks.key(key), inputs, layer.axis_name)
    return drop_connect(key, params, layer.rate, select=layer.select, deterministic=deterministic)


def refuse_cell(layer: Any) -> None:
    """Refuses to wrap a recurrent cell, whose mask would be drawn anew at every step."""
    checks.instance("layer", layer, Callable, "a Flax module")
    if hasattr(layer, "initialize_carry"):
        raise TypeError(
            f"layer={type(layer).__name__} is a recurrent cell, which would get a new mask at each "
            "step. Wrap the RNN around it: DropConnect(RNN(cell), rate)."
        )


def forwarded(layer_call: Callable, **flags: Any) -> dict[str, Any]:
    """Those of a wrapper's keywords that were given, and that the layer inside takes too."""
    names = inspect.signature(layer_call).parameters
    return {name: value for name, value in flags.items() if value is not None and name in names}
