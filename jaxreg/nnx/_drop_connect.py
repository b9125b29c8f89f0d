"""DropConnect around any NNX layer."""

import copyreg
from typing import Any, Unpack

from flax import nnx
from jax import Array
from jax.typing import ArrayLike

from jaxreg import select as selectors
from jaxreg._core import checks
from jaxreg._layers.drop_connect import drop_weights, forwarded, refuse_cell
from jaxreg.nnx._mixing import extended, shallow_copy, subclass
from jaxreg.nnx._stochastic import Options, Source, Stochastic, draw


class _WeightMask(Stochastic):
    """DropConnect's settings, kept apart from the layer's own flag and RNG stream."""

    def __init__(self, rate: float | Array, select: Any, **options: Any) -> None:
        super().__init__(**options)
        self.rate = rate
        self.select = selectors.as_selector(select)

    def __call__(
        self, params: Any, inputs: Any, *, deterministic: ArrayLike | None, rngs: Source | Array
    ) -> Any:
        key, flag = draw(self, (self.rate,), deterministic, rngs, self.rngs)
        return drop_weights(self, key, params, inputs, flag)


class _Wrapping(type(nnx.Module)):
    def __call__(
        cls,
        layer: nnx.Module,
        rate: float | Array,
        select: Any = selectors.weights,
        **options: Unpack[Options],
    ) -> Any:
        if not isinstance(layer, nnx.Module) or isinstance(layer, DropConnect):
            raise TypeError(
                f"layer must be an nnx.Module that is not yet in a DropConnect, got "
                f"{checks.show(type(layer))}. To drop from more leaves, join selectors with |."
            )
        refuse_cell(layer)
        wrapped = extended(DropConnect, shallow_copy(layer))
        wrapped.drop_connect = _WeightMask(rate, select, **options)
        return wrapped


# Pickle finds a class by its name. One that was made for a layer is made again from its bases.
copyreg.pickle(
    _Wrapping, lambda cls: "DropConnect" if cls is DropConnect else (subclass, cls.__bases__)
)


class DropConnect(nnx.Module, metaclass=_Wrapping):
    """`DropConnect(layer, rate, select=select.weights, **options)`.

    The layer itself, called with `jaxreg.drop_connect` on its parameters. It shares the layer's
    variables under the same paths, and is an instance of the layer's class too. The rate, flag and
    RNG stream are under the attribute `drop_connect`. Around an `RNN` it gives the weight-dropped
    LSTM, with one mask a sequence.

    The options are `deterministic`, `rng_collection`, `rngs` and `axis_name`. Under `shard_map`,
    shards of the inputs share one mask along `axis_name`, and otherwise draw their own.
    """

    drop_connect: _WeightMask

    def __call__(
        self,
        *args: Any,
        deterministic: ArrayLike | None = None,
        rngs: Source | Array = None,
        **kwargs: Any,
    ) -> Any:
        graph, params, others = nnx.split(self, nnx.Param, ...)
        dropped = self.drop_connect(params, (args, kwargs), deterministic=deterministic, rngs=rngs)
        rngs = None if isinstance(rngs, Array) else rngs  # A bare key is used up.
        layer: Any = super(DropConnect, nnx.merge(graph, dropped, others))
        return layer.__call__(
            *args, **kwargs, **forwarded(layer.__call__, deterministic=deterministic, rngs=rngs)
        )
