"""What the Linen and NNX `mc_dropout` share, in switching on a finished model's dropout."""

import inspect
from collections.abc import Callable
from typing import Any

import jax
from jax import Array

from jaxreg._core import bits, checks

# A cached `jit` inside the model would replay its old trace, or keep ours for later calls.
_trace = jax.make_user_context()
_RATES = ("rate", "stddev", "dropout_rate", "input_rate", "recurrent_rate", "output_rate")
_KEYS = ("rng", "rngs", "dropout_rng")


def setting(noisy: bool) -> tuple[str, bool]:
    """The attribute to set on a stochastic or a normalization layer, and its value."""
    return ("deterministic", False) if noisy else ("use_running_average", True)


class Sample:
    """One forward pass, in which layers obey their attributes and not the flags they are passed."""

    def __init__(self, key: Array) -> None:
        self._key, self._dropped = key, False

    def call(
        self,
        layer: Any,
        noisy: bool,
        signature_of: Callable,
        method: Callable,
        args: tuple,
        kwargs: dict,
    ) -> Any:
        """Calls one layer's `method`, whose parameters are named as in `signature_of`."""
        rates = [getattr(layer, name) for name in _RATES if hasattr(layer, name)]
        self._dropped |= noisy and not (rates and all(checks.is_exactly(r, 0) for r in rates))

        def replace(name: str, value: Any) -> Any:
            # A key that the model passes on from its caller would be the same in every sample.
            if name in _KEYS and isinstance(value, Array):
                return jax.random.fold_in(
                    checks.key(value), bits.words_at(self._key, jax.numpy.uint32(0))
                )
            return None if name == setting(noisy)[0] else value

        names = [*inspect.signature(signature_of).parameters, *[""] * len(args)]
        return method(
            *map(replace, names, args), **{name: replace(name, arg) for name, arg in kwargs.items()}
        )

    def run(self, forward: Callable[[], Any]) -> Any:
        """Traces the model afresh, and checks that something was dropped."""
        with _trace(object()):
            output = forward()
        if not self._dropped:
            raise ValueError(
                "model ran no dropout layer with a rate above 0, so every sample would be the "
                "same. If its dropout sits under `if train:`, pass train=True: normalization "
                "layers will still use their running statistics."
            )
        return output
