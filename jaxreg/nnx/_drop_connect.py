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
    """Makes `DropConnect(layer, ...)` return an instance of a subclass of the layer's own class.

    A wrapper that held the layer as an attribute would change the paths of its variables.
    """

    def __call__(
        cls,
        layer: nnx.Module,
        rate: float | Array,
        select: Any = selectors.weights,
        **options: Unpack[Options],
    ) -> Any:
        is_bare = isinstance(layer, nnx.Module) and not isinstance(layer, DropConnect)
        rule = "layer must be an nnx.Module that is not yet in a DropConnect"
        fix = "To drop from more leaves, join selectors with |."
        checks.require_type(is_bare, rule, type(layer), fix)
        refuse_cell(layer)
        wrapped = extended(DropConnect, shallow_copy(layer))
        wrapped.drop_connect = _WeightMask(rate, select, **options)
        return wrapped


# Pickle finds a class by its name. One that was made for a layer is made again from its bases.
copyreg.pickle(
    _Wrapping, lambda cls: "DropConnect" if cls is DropConnect else (subclass, cls.__bases__)
)


class DropConnect(nnx.Module, metaclass=_Wrapping):
    """Calls a layer with dropout on its weights: `w * mask / (1 - rate)`.

    The result shares the layer's variables under the same paths, so its checkpoints load, and it is
    an instance of the layer's class too. The rate, flag and RNG stream are under its attribute
    `drop_connect`. Around an `RNN` this gives the weight-dropped LSTM, with one mask for the whole
    sequence.

    Wan et al., [Regularization of Neural Networks using
    DropConnect](https://proceedings.mlr.press/v28/wan13.html), 2013.

    Args:
        layer: Any module. It gets the call's arguments, and `deterministic` if it takes that.
        rate: The probability of dropping a weight.
        select: The leaves to drop from, by their paths within the layer; see `jaxreg.select`.
        **options: `deterministic`, `rng_collection` and `rngs`, as in `Dropout`, and `axis_name`.
            Under `shard_map`, shards of the inputs share one mask along `axis_name`, and otherwise
            draw their own.

    >>> from flax import nnx
    >>> import jax.numpy as jnp, jaxreg
    >>> dense = nnx.Linear(1, 8, kernel_init=nnx.initializers.ones, rngs=nnx.Rngs(0))
    >>> print(jaxreg.nnx.DropConnect(dense, 0.5, rngs=nnx.Rngs(1))(jnp.ones(1)))
    [2. 0. 2. 2. 0. 0. 2. 0.]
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
        rngs = None if isinstance(rngs, Array) else rngs  # A bare key has served the mask.
        layer: Any = super(DropConnect, nnx.merge(graph, dropped, others))
        return layer.__call__(
            *args, **kwargs, **forwarded(layer.__call__, deterministic=deterministic, rngs=rngs)
        )
