"""`vmap`, in as many chunks as memory needs."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend import core

from jaxreg._core import checks

BUDGET_BYTES = 2**30


def check_size(chunk_size: Any) -> int | None:
    return None if chunk_size is None else checks.integer("chunk_size", chunk_size)


def equal_chunks(count: int, most: int) -> tuple[int, int]:
    """Their number and size. The last may run past the end: a remainder would compile again."""
    chunks = math.ceil(count / most)
    return chunks, math.ceil(count / chunks)


def chunked_map(f: Callable[[Any], Any], xs: Any, chunk_size: int | None) -> Any:
    """`jax.vmap(f)(xs)`, at most `chunk_size` rows at a time. `None` keeps within the budget."""
    count = len(jax.tree.leaves(xs)[0])
    # `jit` caches traces, so `f` runs once in Python however often it is batched below.
    f = jax.jit(f)
    whole = jax.jit(jax.vmap(f))
    if chunk_size is None:
        needed = _peak_bytes(whole.trace(xs).jaxpr.jaxpr)
        chunk_size = max(1, count * BUDGET_BYTES // max(needed, 1))
    if chunk_size >= count:
        return whole(xs)
    if chunk_size == 1:
        return jax.lax.map(f, xs)
    chunks, size = equal_chunks(count, chunk_size)
    rows = jnp.minimum(jnp.arange(chunks * size), count - 1).reshape(chunks, size)
    results = jax.lax.map(jax.vmap(f), jax.tree.map(lambda x: x[rows], xs))
    return jax.tree.map(lambda y: y.reshape(chunks * size, *y.shape[2:])[:count], results)


def _peak_bytes(jaxpr: core.Jaxpr) -> int:
    """The most bytes that intermediate values hold at once, if the compiler fused nothing."""
    live = {id(var): _bytes(var) for var in jaxpr.outvars}
    outside = {id(var) for var in (*jaxpr.invars, *jaxpr.constvars)}
    live = {var: size for var, size in live.items() if var not in outside}
    peak = held = sum(live.values())
    for equation in reversed(jaxpr.eqns):
        for var in equation.invars:
            if id(var) not in live and id(var) not in outside and isinstance(var, core.Var):
                live[id(var)] = _bytes(var)
                held += _bytes(var)
        inner = max(map(_peak_bytes, core.jaxprs_in_params(equation.params)), default=0)
        made = sum(live.pop(id(var), 0) for var in equation.outvars)
        held -= made
        peak = max(peak, held + max(made, inner))
    return peak


def _bytes(var: Any) -> int:
    return var.aval.size * var.aval.dtype.itemsize if hasattr(var.aval, "dtype") else 0
