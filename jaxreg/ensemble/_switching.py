"""What the Linen and NNX `mc_dropout` share, in switching on a finished model's dropout."""

import inspect
from collections.abc import Callable
from typing import Any

import jax

from jaxreg._core import checks

# A cached `jit` inside the model would replay its old trace, or keep ours for later calls.
_trace = jax.make_user_context()
_RATES = ("rate", "stddev", "dropout_rate", "input_rate", "recurrent_rate", "output_rate")


def can_drop(layer: Any) -> bool:
    """Whether a stochastic layer has a rate other than 0."""
    rates = [getattr(layer, name) for name in _RATES if hasattr(layer, name)]
    return not rates or not all(checks.is_exactly(rate, 0) for rate in rates)


def call_without(
    flag: str, method: Callable, signature_of: Callable, args: tuple, kwargs: dict
) -> Any:
    """Calls a layer with None for a flag that it was passed, so that its attribute decides."""
    names = [*inspect.signature(signature_of).parameters][: len(args)]
    args = tuple(None if names[i : i + 1] == [flag] else arg for i, arg in enumerate(args))
    return method(*args, **{name: None if name == flag else arg for name, arg in kwargs.items()})


def run_switched(forward: Callable[[], Any], switched: list[bool]) -> Any:
    """Traces the model afresh. Each stochastic layer that it runs appends to `switched`."""
    with _trace(object()):
        output = forward()
    if not any(switched):
        raise ValueError(
            "model ran no dropout layer with a rate above 0, so every sample would be the same. If "
            "its dropout sits under `if train:`, pass train=True: normalization layers will still "
            "use their running statistics."
        )
    return output
