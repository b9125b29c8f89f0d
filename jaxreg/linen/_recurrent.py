"""Variational dropout for Linen's recurrent layers."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core.sharding import AxisName
from jaxreg._layers.recurrent import RATES, drop_around_rnn, mask_state, unsupported_cell
from jaxreg.linen._stochastic import draw

_RECURRENT_LAYERS = ("h", "hh", "hi", "hf", "hg", "ho", "hr", "hz", "hn")


class VariationalRNN(nn.RNN, kw_only=True):
    """A recurrent layer whose dropout masks stay the same at every step of a sequence.

    It replaces `flax.linen.RNN`, and has the same arguments and variables. Each of its three masks
    acts as `x * mask / (1 - rate)`. They are drawn outside the loop, so `split_rngs` has no say in
    them. The carry that is returned is never masked.

    Gal and Ghahramani, [A Theoretically Grounded Application of Dropout in Recurrent Neural
    Networks](https://arxiv.org/abs/1512.05287), 2016.

    Attributes:
        cell: One of Flax's recurrent cells, or a subclass of one.
        input_rate: The probability of dropping a feature of the inputs.
        recurrent_rate: The probability of dropping a unit of the hidden state, where that enters
            the recurrent weights.
        output_rate: The probability of dropping a feature of the outputs.
        deterministic: Turns the noise off. Give it here or in the call.
        rng_collection: The RNG stream to draw from, unless the call is given a key as `rng`.
        axis_name: Under `shard_map` or `pmap`, the axes that split the batch.

    >>> import flax.linen as nn, jax, jax.numpy as jnp, jaxreg
    >>> rnn = jaxreg.linen.VariationalRNN(nn.SimpleCell(8), output_rate=0.5, deterministic=False)
    >>> y, variables = jax.jit(rnn.init_with_output)(jax.random.key(0), jnp.ones((1, 2, 8)))
    >>> print(y[0] == 0)
    [[False  True False  True  True False False  True]
     [False  True False  True  True False False  True]]
    """

    input_rate: float | Array = 0.0
    recurrent_rate: float | Array = 0.0
    output_rate: float | Array = 0.0
    deterministic: bool | Array | None = None
    rng_collection: str = "dropout"
    axis_name: AxisName = None

    def __call__(
        self,
        inputs: ArrayLike,
        *,
        deterministic: ArrayLike | None = None,
        rng: Array | None = None,
        **kwargs: Any,
    ) -> Any:
        key, flag = draw(self, tuple(getattr(self, name) for name in RATES), deterministic, rng)

        def run(inputs: Array, mask: Array | None, **kwargs: Any) -> Any:
            if mask is None:
                return nn.RNN.__call__(self, inputs, **kwargs)
            reached = []
            with nn.intercept_methods(_masking(mask, reached)):
                result = nn.RNN.__call__(self, inputs, **kwargs)
            if not reached:
                raise unsupported_cell(self.cell)
            return result

        def new_carry(shape: tuple[int, ...]) -> Any:
            given = kwargs.get("init_key")
            return self.cell.initialize_carry(jax.random.key(0) if given is None else given, shape)

        return drop_around_rnn(self, key, run, new_carry, inputs, "features", flag, kwargs)


def _masking(mask: Array, reached: list[str | None]) -> Callable:
    """An interceptor that masks the hidden state on its way into the recurrent weights."""
    inside = False  # A subclass's call to its base is intercepted too, and must not mask again.

    def intercept(method: Callable, args: tuple, kwargs: dict, context: Any) -> Any:
        nonlocal inside
        module = context.module
        if context.method_name != "__call__" or inside:
            return method(*args, **kwargs)
        if isinstance(module, nn.OptimizedLSTMCell):
            # It has no layers to intercept, but uses the state for nothing else.
            first = args[0][0], mask_state(args[0][1], mask)
        elif isinstance(module.parent, nn.RNNCellBase) and module.name in _RECURRENT_LAYERS:
            first = mask_state(args[0], mask)
        else:
            return method(*args, **kwargs)
        reached.append(module.name)
        inside = True
        result = method(first, *args[1:], **kwargs)
        inside = False
        return result

    return intercept
