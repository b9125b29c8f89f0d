"""Many draws of a random function, a few at a time."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core import checks
from jaxreg.ensemble._chunks import equal_chunks
from jaxreg.ensemble._uncertainty import KINDS, Kind, Tally


@jax.named_scope("monte_carlo")
def monte_carlo(
    key: Array,
    f: Callable[[Array], Any],
    num_samples: int,
    *,
    chunk_size: int = 8,
    summarize: Kind | None = None,
) -> Any:
    """Evaluates `f(key)` for `num_samples` keys. Working memory is that of one chunk.

    Sample `i` uses `fold_in(key, i)`, whatever the number of samples and the chunk size.

    Args:
        key: A PRNG key.
        f: Maps a key to an array or a pytree of them.
        num_samples: How many draws to make.
        chunk_size: How many run at once, under `vmap`.
        summarize: A `kind` of `uncertainty`. Then the samples are summarized as they are drawn and
            not kept, so that no memory grows with their number.

    Returns:
        The results, stacked on a new first axis; or an `Uncertainty` in place of each array.

    >>> import jax
    >>> from jaxreg import ensemble
    >>> key = jax.random.key(0)
    >>> draws = ensemble.monte_carlo(key, jax.random.normal, 10_000, summarize="values")
    >>> print(f"{draws.variance:.1f}")
    1.0
    """
    key = checks.key(key)
    checks.function("f", f, "key")
    num_samples = checks.integer("num_samples", num_samples)
    most = checks.integer("chunk_size", chunk_size)
    if summarize is not None:
        checks.choice("summarize", summarize, KINDS)
    chunks, size = equal_chunks(num_samples, most)

    @jax.jit
    def draw(chunk: Array) -> Any:
        return jax.vmap(lambda i: f(jax.random.fold_in(key, i)))(chunk * size + jnp.arange(size))

    if summarize is None:
        stacked = lax.map(draw, jnp.arange(chunks))
        return jax.tree.map(lambda x: x.reshape(chunks * size, *x.shape[2:])[:num_samples], stacked)

    def tallies(chunk: Array) -> Any:
        wanted = chunk * size + jnp.arange(size) < num_samples
        return jax.tree.map(lambda samples: Tally.of(samples, summarize, wanted), draw(chunk))

    def is_tally(node: Any) -> bool:
        return isinstance(node, Tally)

    def add(chunk: Array, so_far: Any) -> Any:
        return jax.tree.map(Tally.merge, so_far, tallies(chunk), is_leaf=is_tally)

    empty = jax.tree.map(jnp.zeros_like, jax.eval_shape(tallies, jnp.arange(chunks)[0]))
    return jax.tree.map(Tally.summary, lax.fori_loop(0, chunks, add, empty), is_leaf=is_tally)
