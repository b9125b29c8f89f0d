"""Many draws of a random function, a few at a time."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core import checks
from jaxreg._core.chunks import equal_chunks
from jaxreg.ensemble._uncertainty import KINDS, Kind, Tally, checked

_CHUNK, _CHUNK_VALUES = 8, 2**26
# Outside `jit`, up to this many chunks run eagerly. A loop would be compiled anew for each `f`,
# which takes longer.
_EAGER_CHUNKS = 32
_map_tallies = functools.partial(jax.tree.map, is_leaf=lambda node: isinstance(node, Tally))


@jax.named_scope("monte_carlo")
def monte_carlo(
    key: Array,
    f: Callable[[Array], Any],
    num_samples: int,
    *,
    chunk_size: int | None = None,
    summarize: Kind | None = None,
) -> Any:
    """Evaluates `f(key)` for `num_samples` keys, in the working memory of one chunk of them.

    Use it to sample a model that calls our functions, where `mc_dropout` would need layers. Sample
    `i` is `f(fold_in(key, i))`, whatever the number of samples and the chunk size.

    Args:
        key: A PRNG key.
        f: Maps a key to an array or a pytree of them.
        num_samples: How many draws to make.
        chunk_size: How many run at once, under `vmap`. The default is 8, or fewer if their results
            would hold more than 2**26 values.
        summarize: A `kind` of `uncertainty`. Then the samples are summarized as they are drawn and
            not kept, so that no memory grows with their number.

    Returns:
        The results, stacked on a new first axis. With `summarize`, an `Uncertainty` stands in the
        place of each array.

    >>> import jax
    >>> from jaxreg import ensemble
    >>> key = jax.random.key(0)
    >>> draws = ensemble.monte_carlo(key, jax.random.normal, 10_000, summarize="values")
    >>> print(f"{draws.variance:.1f}")
    1.0
    """
    key, num_samples = checks.key(key), checks.integer("num_samples", num_samples)
    checks.function("f", f, "key")
    if summarize is not None:
        checks.choice("summarize", summarize, KINDS)
    if chunk_size is None:
        values = sum(jnp.size(leaf) for leaf in jax.tree.leaves(f(key)))
        fit = _CHUNK if jax.export.is_symbolic_dim(values) else _CHUNK_VALUES // max(values, 1)
        chunk_size = max(1, min(_CHUNK, fit))
    chunks, size = equal_chunks(num_samples, checks.integer("chunk_size", chunk_size))
    numbers = jnp.arange(chunks * size).reshape(chunks, size)
    unrolled = chunks <= (1 if checks.is_traced(numbers) else _EAGER_CHUNKS)
    draw = jax.vmap(lambda number: f(jax.random.fold_in(key, number)))

    if summarize is None:
        if unrolled:
            stacked = jax.tree.map(lambda *xs: jnp.stack(xs), *map(draw, numbers))
        else:
            stacked = lax.map(draw, numbers)
        return jax.tree.map(lambda x: x.reshape(chunks * size, *x.shape[2:])[:num_samples], stacked)

    def tallies(chunk: Array) -> Any:
        wanted, samples = chunk < num_samples, draw(chunk)
        return jax.tree.map(lambda x: Tally.of(checked(x, summarize), summarize, wanted), samples)

    def add(so_far: Any, chunk: Array) -> Any:
        return _map_tallies(Tally.merge, so_far, tallies(chunk))

    if unrolled:
        total = functools.reduce(add, numbers[1:], tallies(numbers[0]))
    else:
        empty = jax.tree.map(jnp.zeros_like, jax.eval_shape(tallies, numbers[0]))
        total, _ = lax.scan(lambda so_far, chunk: (add(so_far, chunk), None), empty, numbers)
    return _map_tallies(Tally.summary, total)
