"""Monte Carlo dropout for Linen."""

from collections.abc import Callable, Mapping
from typing import Any

import flax.linen as nn
import jax
from jax import Array

from jaxreg._core import checks
from jaxreg.ensemble._monte_carlo import draw_many
from jaxreg.ensemble._switching import Sample, setting
from jaxreg.ensemble._uncertainty import Kind
from jaxreg.linen._embedding import EmbeddingDropout
from jaxreg.linen._normalization import GroupNorm
from jaxreg.linen._recurrent import VariationalRNN
from jaxreg.linen._stochastic import Stochastic

_NOISY = (
    nn.Dropout | nn.MultiHeadDotProductAttention | Stochastic | EmbeddingDropout | VariationalRNN
)


def mc_dropout(
    key: Array,
    model: nn.Module,
    variables: Mapping[str, Any],
    *args: Any,
    num_samples: int,
    chunk_size: int = 8,
    summarize: Kind | None = None,
    **kwargs: Any,
) -> Any:
    """Samples `model.apply(variables, *args, **kwargs)` with its dropout switched on.

    Gal and Ghahramani, "Dropout as a Bayesian Approximation", 2016. Flax's `Dropout` and attention
    layers and all of jaxreg's noise are switched on, and normalization uses its running
    statistics, whatever flags the model passes them. See `ensemble.monte_carlo` for the other
    arguments and the result.

    Raises:
        ValueError: If the model runs no dropout.
    """
    checks.instance("model", model, nn.Module, "a Linen module")
    checks.instance("variables", variables, Mapping, "the dict that model.init returns")
    rngs = kwargs.pop("rngs", {})

    def sample(key: Array) -> Any:
        forward = Sample(key)

        def intercept(method: Callable, args: tuple, kwargs: dict, context: Any) -> Any:
            layer = context.module
            if context.method_name != "__call__" or not isinstance(
                layer, _NOISY | nn.BatchNorm | GroupNorm
            ):
                return method(*args, **kwargs)
            noisy = isinstance(layer, _NOISY)
            # `apply` works on a copy, so this does not reach the caller's model.
            object.__setattr__(layer, *setting(noisy))
            return forward.call(layer, noisy, layer.__call__, method, args, kwargs)

        # Flax falls back on "params" for a stream that it was not given, whatever its name.
        names = sorted({"dropout", "params", *rngs})
        streams = {name: jax.random.fold_in(key, i) for i, name in enumerate(names)}
        with nn.intercept_methods(intercept):
            return forward.run(lambda: model.apply(variables, *args, rngs=streams, **kwargs))

    return draw_many(key, sample, num_samples, chunk_size, summarize)
