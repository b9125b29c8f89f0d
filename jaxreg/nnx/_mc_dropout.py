"""Monte Carlo dropout for NNX."""

import contextvars
import inspect
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array

from jaxreg._core import bits, checks
from jaxreg._layers.sampling import Kind, Layers, Options, Role, Sample, draw
from jaxreg.nnx._mixing import extended, recast, snapshot, subclass, substituted
from jaxreg.nnx._normalization import GroupNorm
from jaxreg.nnx._stochastic import Switchable

_NOISY = nnx.Dropout | nnx.MultiHeadAttention | Switchable
_NORMS = nnx.BatchNorm | GroupNorm
_running: contextvars.ContextVar[tuple[Sample, Callable]] = contextvars.ContextVar("running")


class _Forced(nnx.Module):
    """Makes a layer obey its attribute, whatever flag the model passes it."""

    sampling_role: Role

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        sample, new_key = _running.get()
        stream = getattr(self, "dropout_rngs", getattr(self, "rngs", None))
        # A layer that was built with a rate of 0 may have no stream.
        given_rate = self.sampling_role.flag == "deterministic" and sample.rate is not None
        if given_rate and stream is None and kwargs.get("rngs") is None:
            kwargs["rngs"] = nnx.Rngs(new_key())
        method = super().__call__  # pyright: ignore[reportAttributeAccessIssue]
        return sample.call(self, self.sampling_role, new_key, method, args, kwargs)


class _Beneath(nnx.Module):
    """Stands between a user's subclass and its base, and withholds the flag that it passes on."""

    sampling_role: Role

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        method = super().__call__  # pyright: ignore[reportAttributeAccessIssue]
        call = inspect.signature(method).bind(*args, **kwargs)
        call.arguments.pop(self.sampling_role.flag or "", None)
        return method(*call.args, **call.kwargs)


def _forced(layer: nnx.Module, role: Role) -> nnx.Module:
    """The layer, recast so that each call of it goes through `Sample.call`."""
    callers = [kind for kind in type(layer).__mro__ if "__call__" in vars(kind)]
    bases = [kind for kind in callers if kind.__module__.startswith(("flax.", "jaxreg."))]
    if role.flag and bases and bases[0] is not callers[0]:
        layer = recast(subclass(type(layer), subclass(_Beneath, bases[0])), layer)
    result = extended(_Forced, layer)
    result.sampling_role = role
    return result


def mc_dropout(
    key: Array,
    model: nnx.Module,
    *args: Any,
    num_samples: int,
    chunk_size: int | None = None,
    summarize: Kind | None = None,
    layers: Layers | None = None,
    rate: float | Array | None = None,
    after: Layers | None = None,
    method: str = "__call__",
    **kwargs: Any,
) -> Any:
    """Samples `model(*args, **kwargs)` with its dropout switched on.

    The spread of the samples estimates how unsure the model is of each prediction. Flax's `Dropout`
    and attention layers and all of jaxreg's noise are switched on, and normalization uses its
    running statistics, whatever flags the model passes them. Each sample runs on a copy, in which
    every RNG stream is reseeded, those among the arguments too.

    Gal and Ghahramani, [Dropout as a Bayesian Approximation](https://arxiv.org/abs/1506.02142).

    Args:
        key: A PRNG key.
        model: An NNX module.
        *args: The model's arguments.
        num_samples: How many passes to make.
        chunk_size: How many run at once, as in `ensemble.monte_carlo`.
        summarize: What the outputs are, if only their summary is wanted; see `monte_carlo`.
        layers: The dropout layers to switch on, as globs of their paths or as classes. The others
            are switched off. By default, all are on.
        rate: Replaces the rate of those layers, also where it is 0.
        after: Layers of any kind, whose outputs get dropout at `rate`. This serves a model that
            has no dropout layer.
        method: The name of the method to call.
        **kwargs: The model's keywords.

    Returns:
        The outputs, stacked on a new first axis. With `summarize`, an `Uncertainty` stands in the
        place of each array.

    Raises:
        ValueError: If the model runs no dropout.

    >>> from flax import nnx
    >>> import jax, jax.numpy as jnp, jaxreg
    >>> model = nnx.Sequential(nnx.Linear(4, 3, rngs=nnx.Rngs(0)), nnx.Dropout(0.0))
    >>> key, x = jax.random.key(0), jnp.ones((5, 4))
    >>> jaxreg.nnx.mc_dropout(key, model, x, num_samples=20, rate=0.1).shape
    (20, 5, 3)
    """
    checks.instance("model", model, nnx.Module, "an NNX module")
    checks.function(f"method={method!r} of the model", getattr(model, str(method), None), "*args")
    given = [*enumerate(args), *kwargs.items()]
    plain = [(name, value) for name, value in given if not isinstance(value, nnx.Pytree)]
    stateful = {name: value for name, value in given if isinstance(value, nnx.Pytree)}
    graph = snapshot((model, list(stateful.values())))
    options = Options(num_samples, chunk_size, summarize, layers, rate, after)
    return draw(key, options, _forward, graph, list(stateful), plain, method)


def _forward(sample: Sample, graph: tuple, names: list, plain: list, method: str) -> Any:
    model, values = nnx.merge(*graph, copy=True)
    # A stream is seeded by its place among all the nodes, plain attributes included. So a new
    # attribute on any of our layers would change the samples for a key.
    nodes = {id(node): node for _, node in nnx.iter_graph((model, values))}
    for index, node in enumerate(nodes.values()):
        if isinstance(node, nnx.RngKey):
            # Layers stacked for `scan` hold a key each.
            keys = bits.split(jax.random.fold_in(sample.key, index), math.prod(node.shape))
            node.set_value(keys.reshape(node.shape))

    forced = {}
    for path, node in [*nnx.iter_modules(model), *nnx.iter_modules(values)]:
        if id(node) in forced:
            continue
        role = sample.prepare(path, node, _NOISY, _NORMS, setattr)
        if role.flag or role.followed:
            forced[id(node)] = _forced(node, role)
    model, values = substituted((model, values), forced)
    given = dict([*plain, *zip(names, values, strict=True)])
    args = [given.pop(index) for index in range(sum(isinstance(name, int) for name in given))]
    # Added dropout needs keys, but a layer that may be stacked for `scan` cannot be given a stream.
    # So the keys are counted in a `Ref`, which also advances inside a loop.
    count = None if sample.rate is None else jax.new_ref(jnp.uint32(len(nodes)))

    def new_key() -> Array:
        assert count is not None
        count[...] += jnp.uint32(1)
        return jax.random.fold_in(sample.key, count[...])

    token = _running.set((sample, new_key))
    try:
        return sample.run(lambda: getattr(model, method)(*args, **given))
    finally:
        _running.reset(token)
