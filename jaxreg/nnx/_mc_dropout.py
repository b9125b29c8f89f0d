"""Monte Carlo dropout for NNX."""

import contextvars
import math
from typing import Any

import jax
from flax import nnx
from jax import Array

from jaxreg._core import bits, checks
from jaxreg.ensemble._monte_carlo import draw_many
from jaxreg.ensemble._switching import Sample, setting
from jaxreg.ensemble._uncertainty import Kind
from jaxreg.nnx._mixing import mix_in
from jaxreg.nnx._normalization import GroupNorm
from jaxreg.nnx._stochastic import Switchable

_NOISY = nnx.Dropout | nnx.MultiHeadAttention | Switchable
_sample: contextvars.ContextVar[Sample] = contextvars.ContextVar("sample")


class _Forced(nnx.Module):
    """Makes a layer obey its attribute, whatever flag the model passes it."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        method = super().__call__  # pyright: ignore[reportAttributeAccessIssue]
        return _sample.get().call(self, isinstance(self, _NOISY), method, method, args, kwargs)


def mc_dropout(
    key: Array,
    model: nnx.Module,
    *args: Any,
    num_samples: int,
    chunk_size: int = 8,
    summarize: Kind | None = None,
    method: str = "__call__",
    **kwargs: Any,
) -> Any:
    """Samples `model(*args, **kwargs)`, or another `method`, with its dropout switched on.

    Gal and Ghahramani, "Dropout as a Bayesian Approximation", 2016. Flax's `Dropout` and attention
    layers and all of jaxreg's noise are switched on, and normalization uses its running
    statistics, whatever flags the model passes them. Each sample runs on a copy, in which every
    RNG stream is reseeded, those among the arguments too. See `ensemble.monte_carlo` for the other
    arguments and the result.

    Raises:
        ValueError: If the model runs no dropout.
    """
    checks.instance("model", model, nnx.Module, "an NNX module")
    checks.function(f"method={method!r} of the model", getattr(model, str(method), None), "*args")

    def sample(key: Array) -> Any:
        stateful = {
            name: value
            for name, value in [*enumerate(args), *kwargs.items()]
            if isinstance(value, nnx.Pytree)
        }
        copy, values = nnx.clone((model, list(stateful.values())))
        nodes = {id(node): node for _, node in nnx.iter_graph((copy, values))}
        for index, node in enumerate(nodes.values()):
            if isinstance(node, nnx.RngKey):
                # Layers stacked for `scan` hold a key each.
                keys = bits.split(jax.random.fold_in(key, index), math.prod(node.shape))
                node.set_value(keys.reshape(node.shape))
            elif isinstance(node, _NOISY | nnx.BatchNorm | GroupNorm):
                setattr(node, *setting(isinstance(node, _NOISY)))
                mix_in(_Forced, node)
        fresh = dict(zip(stateful, values, strict=True))
        positional = [fresh.get(index, value) for index, value in enumerate(args)]
        keywords = {name: fresh.get(name, value) for name, value in kwargs.items()}
        token = _sample.set(forward := Sample(key))
        try:
            return forward.run(lambda: getattr(copy, method)(*positional, **keywords))
        finally:
            _sample.reset(token)

    return draw_many(key, sample, num_samples, chunk_size, summarize)
