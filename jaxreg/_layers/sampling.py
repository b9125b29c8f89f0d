"""What the Linen and NNX `mc_dropout` share, in switching on a finished model's dropout."""

import fnmatch
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg._core import bits, checks, chunks
from jaxreg._layers.batch_norm import tracing_for
from jaxreg._layers.recurrent import RATES
from jaxreg.ensemble import monte_carlo
from jaxreg.noise import dropout

Kind: TypeAlias = Literal["logits", "probabilities", "values"]
Layers: TypeAlias = str | type | Sequence[str | type]
"""Globs of layers' paths, such as `"encoder/*"`, or their classes."""

_RATES = ("rate", "dropout_rate", *RATES)
_KEYS = ("rng", "rngs", "dropout_rng")


class Role(NamedTuple):
    """What sampling does to one layer.

    Attributes:
        flag: The argument that the layer must take from its attributes, whatever it is passed.
        followed: Whether dropout is added to its output.
    """

    flag: str | None
    followed: bool


class Options(NamedTuple):
    """The keywords of `mc_dropout`."""

    num_samples: int
    chunk_size: int | None
    summarize: Kind | None
    layers: Layers | None
    rate: Any
    after: Layers | None


def _patterns(name: str, value: Any) -> tuple[str | type, ...]:
    patterns = tuple(value) if isinstance(value, list | tuple) else (value,)
    for pattern in patterns:
        checks.instance(name, pattern, str | type, "a glob of layers' paths, a class or a list")
    return patterns


class Sample:
    """One forward pass, in which layers obey their attributes and not the flags they are passed."""

    def __init__(self, key: Array, layers: Layers | None, rate: Any, after: Layers | None) -> None:
        self.key, self.rate, self._dropped = key, rate, False
        self._layers = ("*",) if layers is None else _patterns("layers", layers)
        self._after = () if after is None else _patterns("after", after)
        self._unmatched = {*self._after, *(() if layers is None else self._layers)}
        self._paths: dict[str, None] = {}
        if rate is None and self._after:
            raise ValueError(f"after={after!r} adds dropout, and so needs a rate, got None.")

    def _matches(self, patterns: tuple[str | type, ...], path: str, layer: Any) -> bool:
        def fits(pattern: str | type) -> bool:
            is_glob = isinstance(pattern, str)
            return fnmatch.fnmatchcase(path, pattern) if is_glob else isinstance(layer, pattern)

        found = set(filter(fits, patterns))
        self._unmatched -= found
        return bool(found)

    def prepare(
        self, path: Sequence[Any], layer: Any, noisy: Any, norms: Any, assign: Callable
    ) -> Role:
        """Switches a layer of the model's copy on or off, through `assign(layer, name, value)`.

        `noisy` and `norms` are the API's classes of dropout and of normalization.
        """
        joined, flag = "/".join(map(str, path)), None
        self._paths[joined] = None
        if isinstance(layer, noisy):
            flag, chosen = "deterministic", self._matches(self._layers, joined, layer)
            assign(layer, flag, not chosen)
            for name in _RATES:
                if chosen and self.rate is not None and hasattr(layer, name):
                    assign(layer, name, self.rate)
        elif isinstance(layer, norms):
            flag = "use_running_average"
            assign(layer, flag, True)
        return Role(flag, self._matches(self._after, joined, layer))

    def call(
        self, layer: Any, role: Role, new_key: Callable, method: Callable, args: tuple, kwargs: dict
    ) -> Any:
        """Calls one layer's `method` as its role says. `new_key()` serves any added dropout."""
        if role.flag == "deterministic" and not layer.deterministic:
            rates = [getattr(layer, name) for name in (*_RATES, "stddev") if hasattr(layer, name)]
            self._dropped |= not (rates and all(checks.is_exactly(rate, 0) for rate in rates))

        def replace(name: str, value: Any) -> Any:
            # A key that the model passes on from its caller would be the same in every sample.
            if role.flag and name in _KEYS and isinstance(value, Array):
                return jax.random.fold_in(checks.key(value), bits.words_at(self.key, jnp.uint32(0)))
            return None if name == role.flag else value

        names = [*inspect.signature(method).parameters, *[""] * len(args)]
        kwargs = {name: replace(name, value) for name, value in kwargs.items()}
        output = method(*map(replace, names, args), **kwargs)
        if not role.followed:
            return output
        checks.instance(f"after: the output of {type(layer).__name__}", output, Array, "one array")
        self._dropped |= not checks.is_exactly(self.rate, 0)
        return dropout(new_key(), output, self.rate)

    def run(self, forward: Callable[[], Any]) -> Any:
        """Traces the model afresh, and checks that something was dropped."""
        with tracing_for(object()):
            output = forward()
        if self._unmatched:
            raise ValueError(
                f"{self._unmatched.pop()!r} matches nothing. `layers` chooses among the dropout "
                f"layers, and `after` among all. Their paths are {checks.show([*self._paths])}."
            )
        if not self._dropped:
            raise ValueError(
                "model ran no dropout layer with a rate above 0, so every sample would be the "
                "same. If its dropout sits under `if train:`, pass train=True: normalization "
                "layers will still use their running statistics. If it has none, add some with "
                "`after` and `rate`."
            )
        return output


def draw(key: Array, options: Options, forward: Callable[..., Any], *inputs: Any) -> Any:
    """`monte_carlo` of `forward(sample, *inputs)`.

    The arrays among the inputs are traced and all else is static, so a second call like the first
    compiles nothing.
    """
    # A known number is made a Python one, since it would be traced if it came as an array.
    rate = None if options.rate is None else checks.probability("rate", options.rate)
    options = options._replace(
        num_samples=checks.integer("num_samples", options.num_samples),
        chunk_size=chunks.check_size(options.chunk_size),
        rate=rate if rate is None or checks.is_traced(rate) else float(rate),
    )
    leaves, structure = jax.tree.flatten((inputs, options))
    arrays = [leaf if _is_array(leaf) else None for leaf in leaves]
    # The type is part of the cache's key, because 1, 1.0 and True are equal.
    fixed = forward, structure, tuple(None if _is_array(x) else (type(x), x) for x in leaves)
    try:
        hash(fixed)
    except TypeError:  # What cannot be hashed may change in place, and so cannot be remembered.
        return jax.jit(functools.partial(_draw, fixed))(checks.key(key), arrays)
    return _compiled(fixed, checks.key(key), arrays)


def _is_array(leaf: Any) -> bool:
    return leaf.dtype.kind not in "OSU" if isinstance(leaf, np.ndarray) else isinstance(leaf, Array)


def _draw(fixed: tuple, key: Array, arrays: list[Array | None]) -> Any:
    forward, structure, others = fixed
    leaves = [x if other is None else other[1] for x, other in zip(arrays, others, strict=True)]
    inputs, (num_samples, chunk_size, summarize, *choice) = structure.unflatten(leaves)
    # `monte_carlo` calls this once to find its size and again in a batch. `jit` traces it once.
    sample = jax.jit(lambda key: forward(Sample(key, *choice), *inputs))
    return monte_carlo(key, sample, num_samples, chunk_size=chunk_size, summarize=summarize)


_compiled = jax.jit(_draw, static_argnums=0)
