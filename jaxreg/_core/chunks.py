"""`vmap`, in as many chunks as memory needs."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jaxreg._core import checks
from jaxreg._core.rows import only

BUDGET_BYTES = 2**30


def check_size(chunk_size: Any) -> int | None:
    return None if chunk_size is None else checks.integer("chunk_size", chunk_size)


def equal_chunks(count: int, most: int) -> tuple[int, int]:
    """Their number and size. The last may run past the end: a remainder would compile again."""
    chunks = math.ceil(count / most)
    return chunks, math.ceil(count / chunks)


def size_for(f: Callable[..., Any], *arguments: Any) -> int:
    """How many calls like `f(*arguments)` fit in the budget, by the compiler's count for one."""
    shapes = jax.tree.map(
        lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, weak_type=jax.typeof(x).weak_type),
        arguments,
    )
    # The buffers are laid out before the machine code is optimized, and this program never runs.
    options: Any = {"xla_backend_optimization_level": 0}
    memory: Any = jax.jit(f).lower(*shapes).compile(options).memory_analysis()
    return max(1, BUDGET_BYTES // max(1, memory.temp_size_in_bytes + memory.output_size_in_bytes))


def first(xs: Any) -> Any:
    return jax.tree.map(lambda x: x[0], xs)


def chunked_map(f: Callable[[Any], Any], xs: Any, most: int) -> Any:
    """`jax.vmap(f)(xs)`, at most `most` rows at a time."""
    return map_and_sum(lambda x: (f(x), None), xs, most)[0]


def map_and_sum(f: Callable[[Any], tuple[Any, Any]], xs: Any, most: int) -> tuple[Any, Any]:
    """Stacks the first result of `f` over the rows of `xs`, and adds up the second as it goes."""
    count = len(jax.tree.leaves(xs)[0])
    chunks, size = equal_chunks(count, most)
    # `jit` caches traces, so `f` runs once in Python however often it is batched below.
    f = jax.jit(f)

    def run(rows: jax.Array) -> tuple[Any, Any]:
        chunk = jax.tree.map(lambda x: x[jnp.minimum(rows, count - 1)], xs) if chunks > 1 else xs
        # Without `vmap`, a conditional takes only one branch.
        kept, terms = (
            jax.vmap(f)(chunk) if size > 1 else jax.tree.map(lambda y: y[None], f(first(chunk)))
        )
        return kept, jax.tree.map(lambda y: only(rows < count, y).sum(0), terms)

    def step(total: Any, rows: jax.Array) -> tuple[Any, Any]:
        kept, terms = run(rows)
        return jax.tree.map(jnp.add, total, terms), kept

    rows = jnp.arange(chunks * size, dtype=jnp.int32).reshape(chunks, size)
    if chunks == 1:
        return run(rows[0])
    total, kept = jax.lax.scan(step, jax.tree.map(jnp.zeros_like, run(rows[0])[1]), rows)
    return jax.tree.map(lambda y: y.reshape(chunks * size, *y.shape[2:])[:count], kept), total
