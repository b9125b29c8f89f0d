"""Monte Carlo dropout for Linen."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import flax.linen as nn
import jax
from jax import Array

from jaxreg._core import checks
from jaxreg._layers.sampling import Kind, Layers, Options, Sample, draw
from jaxreg.linen._embedding import EmbeddingDropout
from jaxreg.linen._normalization import GroupNorm
from jaxreg.linen._recurrent import VariationalRNN
from jaxreg.linen._stochastic import Stochastic

_NOISY = (
    nn.Dropout | nn.MultiHeadDotProductAttention | Stochastic | EmbeddingDropout | VariationalRNN
)
_NORMS = nn.BatchNorm | GroupNorm


def mc_dropout(
    key: Array,
    model: nn.Module,
    variables: Mapping[str, Any],
    *args: Any,
    num_samples: int,
    chunk_size: int | None = None,
    summarize: Kind | None = None,
    layers: Layers | None = None,
    rate: float | Array | None = None,
    after: Layers | None = None,
    **kwargs: Any,
) -> Any:
    """Samples `model.apply(variables, *args, **kwargs)` with its dropout switched on.

    The spread of the samples estimates how unsure the model is of each prediction. Flax's `Dropout`
    and attention layers and all of jaxreg's noise are switched on, and normalization uses its
    running statistics, whatever flags the model passes them.

    Gal and Ghahramani, [Dropout as a Bayesian Approximation](https://arxiv.org/abs/1506.02142).

    Args:
        key: A PRNG key.
        model: A Linen module.
        variables: Its variables.
        *args: The model's arguments.
        num_samples: How many passes to make.
        chunk_size: How many run at once, as in `ensemble.monte_carlo`.
        summarize: What the outputs are, if only their summary is wanted; see `monte_carlo`.
        layers: The dropout layers to switch on, as globs of their paths or as classes. The others
            are switched off. By default, all are on.
        rate: Replaces the rate of those layers, also where it is 0.
        after: Layers of any kind, whose outputs get dropout at `rate`. This serves a model that
            has no dropout layer.
        **kwargs: The model's keywords.

    Returns:
        The outputs, stacked on a new first axis. With `summarize`, an `Uncertainty` stands in the
        place of each array.

    Raises:
        ValueError: If the model runs no dropout.

    >>> import flax.linen as nn, jax, jax.numpy as jnp, jaxreg
    >>> key, x = jax.random.key(0), jnp.ones((5, 4))
    >>> model = nn.Sequential([nn.Dense(8), nn.Dense(3)])
    >>> variables = model.init(key, x)
    >>> jaxreg.linen.mc_dropout(
    ...     key, model, variables, x, num_samples=20, after="layers_0", rate=0.1
    ... ).shape
    (20, 5, 3)
    """
    checks.instance("model", model, nn.Module, "a Linen module")
    checks.instance("variables", variables, Mapping, "the dict that model.init returns")
    # Flax falls back on "params" for a stream that it was not given, whatever its name.
    streams = sorted({"dropout", "params", *kwargs.pop("rngs", {})})
    options = Options(num_samples, chunk_size, summarize, layers, rate, after)
    return draw(key, options, _forward, model, variables, streams, args, kwargs)


def _forward(
    sample: Sample, model: nn.Module, variables: Any, streams: list[str], args: tuple, kwargs: dict
) -> Any:
    # The layers that are running and will get dropout after them. A subclass's call to its base is
    # intercepted too, and must not drop again.
    pending = set()

    def intercept(method: Callable, args: tuple, kwargs: dict, context: Any) -> Any:
        layer = context.module
        if context.method_name != "__call__" or layer.scope is None:
            return method(*args, **kwargs)
        # `apply` works on a copy, so this does not reach the caller's model.
        role = sample.prepare(layer.path, layer, _NOISY, _NORMS, object.__setattr__)
        role = role._replace(followed=role.followed and layer.path not in pending)
        own = {layer.path} if role.followed else set()
        pending.update(own)
        new_key = functools.partial(layer.make_rng, "dropout")
        output = sample.call(layer, role, new_key, method, args, kwargs)
        pending.difference_update(own)
        return output

    rngs = {name: jax.random.fold_in(sample.key, i) for i, name in enumerate(streams)}
    with nn.intercept_methods(intercept):
        return sample.run(lambda: model.apply(variables, *args, rngs=rngs, **kwargs))
