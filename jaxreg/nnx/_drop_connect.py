"""DropConnect around any NNX layer."""

from typing import Any

from flax import nnx
from jax import Array
from jax.typing import ArrayLike

from jaxreg import select as selectors
from jaxreg._core import checks
from jaxreg.nnx._mixing import mix_in, shallow_copy
from jaxreg.nnx._stochastic import Source, Stochastic, draw
from jaxreg.noise._drop_connect import drop_connect, forwarded, refuse_cell


class _WeightMask(Stochastic):
    """DropConnect's settings, kept apart from the layer's own flag and RNG stream."""

    def __init__(self, rate: float | Array, select: Any, **options: Any) -> None:
        super().__init__(**options)
        self.rate = rate
        self.select = selectors.as_selector(select)

    def __call__(
        self, params: Any, *, deterministic: ArrayLike | None, rngs: Source | Array
    ) -> Any:
        key, flag = draw(self, (self.rate,), deterministic, rngs, self.rngs)
        return drop_connect(key, params, self.rate, select=self.select, deterministic=flag)


class _Wrapping(type(nnx.Module)):
    def __call__(
        cls,
        layer: nnx.Module,
        rate: float | Array,
        select: Any = selectors.weights,
        *,
        deterministic: bool | Array | None = False,
        rng_collection: str = "dropout",
        rngs: Source = None,
    ) -> Any:
        if not isinstance(layer, nnx.Module) or isinstance(layer, DropConnect):
            raise TypeError(
                f"layer must be an nnx.Module that is not yet in a DropConnect, got "
                f"{checks.show(type(layer))}. To drop from more leaves, join selectors with |."
            )
        refuse_cell(layer)
        wrapped: Any = shallow_copy(layer)
        mix_in(DropConnect, wrapped)
        wrapped.drop_connect = _WeightMask(
            rate, select, deterministic=deterministic, rng_collection=rng_collection, rngs=rngs
        )
        return wrapped


class DropConnect(nnx.Module, metaclass=_Wrapping):
    """`DropConnect(layer, rate, select=select.weights, *, deterministic, rng_collection, rngs)`.

    The layer itself, called with `jaxreg.drop_connect` on its parameters. It shares the layer's
    variables under the same paths, and is an instance of the layer's class too. The rate, flag and
    RNG stream are under the attribute `drop_connect`. Around an `RNN` it gives the weight-dropped
    LSTM, with one mask a sequence.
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
        dropped = self.drop_connect(params, deterministic=deterministic, rngs=rngs)
        rngs = None if isinstance(rngs, Array) else rngs  # A bare key is used up.
        layer: Any = super(DropConnect, nnx.merge(graph, dropped, others))
        return layer.__call__(
            *args, **kwargs, **forwarded(layer.__call__, deterministic=deterministic, rngs=rngs)
        )
