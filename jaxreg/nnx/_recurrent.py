"""Variational dropout for NNX's recurrent layers."""

from typing import Any

from flax import nnx
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core.sharding import AxisName
from jaxreg._layers.recurrent import RATES, drop_around_rnn, mask_state, unsupported_cell
from jaxreg.nnx._mixing import shallow_copy
from jaxreg.nnx._stochastic import Source, Switchable, Traceable, draw, fork

_RECURRENT_LAYERS = ("dense_h", "hi", "hf", "hg", "ho")


class _Masked(Traceable):
    """One of a cell's recurrent layers, with the mask on its input."""

    def __init__(self, layer: Any, mask: Array) -> None:
        self.layer, self.mask = layer, mask

    def __call__(self, state: Array) -> Array:
        return self.layer(mask_state(state, self.mask))


class VariationalRNN(Switchable, nnx.RNN):
    """A recurrent layer whose dropout masks stay the same at every step of a sequence.

    It replaces `flax.nnx.RNN`, and has the same keywords and parameters. Each of its three masks
    acts as `x * mask / (1 - rate)`. They are drawn outside the loop, so `broadcast_rngs` has no say
    in them. The carry that is returned is never masked.

    Gal and Ghahramani, [A Theoretically Grounded Application of Dropout in Recurrent Neural
    Networks](https://arxiv.org/abs/1512.05287), 2016.

    Args:
        cell: One of Flax's recurrent cells, or a subclass of one.
        input_rate: The probability of dropping a feature of the inputs.
        recurrent_rate: The probability of dropping a unit of the hidden state, where that enters
            the recurrent weights.
        output_rate: The probability of dropping a feature of the outputs.
        deterministic: Turns the noise off. `model.eval()` sets it, and a call can override it.
        rng_collection: The name of the RNG stream to draw from.
        axis_name: Under `shard_map` or `pmap`, the axes that split the batch.
        rngs: The source of the masks, and of a random first carry. True and False mean what they do
            to Flax, and give no stream for the masks.
        **flax_options: The other keywords of `flax.nnx.RNN`.

    >>> from flax import nnx
    >>> import jax.numpy as jnp, jaxreg
    >>> rngs = nnx.Rngs(0)
    >>> cell = nnx.SimpleCell(8, 8, rngs=rngs)
    >>> rnn = jaxreg.nnx.VariationalRNN(cell, output_rate=0.5, rngs=rngs)
    >>> print(rnn(jnp.ones((1, 2, 8)))[0] == 0)
    [[False False False False  True False False False]
     [False False False False  True False False False]]
    """

    def __init__(
        self,
        cell: nnx.RNNCellBase,
        *,
        input_rate: float | Array = 0.0,
        recurrent_rate: float | Array = 0.0,
        output_rate: float | Array = 0.0,
        deterministic: bool | Array | None = False,
        rng_collection: str = "dropout",
        axis_name: AxisName = None,
        rngs: Source | bool = None,
        **flax_options: Any,
    ) -> None:
        if isinstance(rngs, bool):
            flax_options["rngs"], rngs = rngs, None
        elif (source := _for_carry(rngs)) is not None:
            flax_options["rngs"] = source
        super().__init__(cell, **flax_options)
        if self.rngs is not None:
            self.rngs = nnx.RngStream(self.rngs.key[...], tag="carry")
        self.axis_name = axis_name
        self.input_rate = input_rate
        self.recurrent_rate = recurrent_rate
        self.output_rate = output_rate
        self.deterministic = deterministic
        self.rng_collection = rng_collection
        self.dropout_rngs = fork(rngs, rng_collection)

    def __call__(
        self,
        inputs: ArrayLike,
        *,
        deterministic: ArrayLike | None = None,
        rngs: Source | Array = None,
        **kwargs: Any,
    ) -> Any:
        rates = tuple(getattr(self, name) for name in RATES)
        key, flag = draw(self, rates, deterministic, rngs, self.dropout_rngs)
        if (source := _for_carry(rngs)) is not None:
            kwargs["rngs"] = source

        def run(inputs: Array, mask: Array | None, **kwargs: Any) -> Any:
            rnn = shallow_copy(self)
            if mask is not None:
                names = [name for name in _RECURRENT_LAYERS if hasattr(rnn.cell, name)]
                if not names:
                    raise unsupported_cell(rnn.cell)
                for name in names:
                    setattr(rnn.cell, name, _Masked(getattr(rnn.cell, name), mask))
            return nnx.RNN.__call__(rnn, inputs, **kwargs)

        def new_carry(shape: tuple[int, ...]) -> Any:
            source = kwargs.get("rngs", self.rngs)
            stream = source.carry.fork() if isinstance(source, nnx.Rngs) else source
            return self.cell.initialize_carry(shape, stream)

        return drop_around_rnn(self, key, run, new_carry, inputs, "hidden_features", flag, kwargs)


def _for_carry(rngs: Any) -> Any:
    """The source of Flax's first carry. It is a clone unless it has a `carry` stream."""
    if isinstance(rngs, nnx.RngStream):
        return nnx.Rngs(carry=nnx.clone(rngs)())
    if not isinstance(rngs, nnx.Rngs):
        return None
    return rngs if "carry" in rngs else nnx.clone(rngs) if "default" in rngs else None
