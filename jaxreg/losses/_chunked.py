"""Loops that make the logits `hidden @ kernel` for one chunk of tokens at a time.

Their derivatives also hold one chunk. `rows` is a pytree of arrays with a value for each token, and
`shared` is what every chunk needs whole. Its gradient and the kernel's add up in at least float32.
"""

import functools
import math
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero

from jaxreg._core import dtypes, sharding
from jaxreg.losses._softmax import SUMS


class Layout(NamedTuple):
    """How tokens are dealt into chunks, so that none leaves its device.

    Each token axis is cut into as many groups as there could be shards along it. A chunk takes
    equally many tokens from every group, and the last one is filled up with zeros.
    """

    groups: tuple[int, ...]
    lengths: tuple[int, ...]
    chunks: int

    @classmethod
    def of(cls, shape: tuple[int, ...], devices: int, count: int) -> "Layout":
        """At most `count` chunks, for tokens that up to `devices` devices may share."""
        groups = tuple(math.gcd(n, devices) if isinstance(n, int) else 1 for n in shape)
        lengths = tuple(n // group for n, group in zip(shape, groups, strict=True))
        if isinstance(length := math.prod(lengths), int):
            count = max(1, -(-length // max(1, -(-length // count))))
        return cls(groups, lengths, count)

    def split(self, x: Array) -> Array:
        """From `[*tokens, k]` to `[chunks, ..., k]`, with as few axes as the shards allow."""
        rank, length, k = len(self.groups), math.prod(self.lengths), x.shape[-1]
        size = (length + self.chunks - 1) // self.chunks
        x = x.reshape(*(n for pair in zip(self.groups, self.lengths, strict=True) for n in pair), k)
        x = jnp.moveaxis(x, range(0, 2 * rank, 2), range(rank)).reshape(*self.groups, length, k)
        x = _resized(x, rank, self.chunks * size).reshape(*self.groups, self.chunks, size, k)
        *outer, inner = [group for group in self.groups if group > 1] or [1]
        return jnp.moveaxis(x, rank, 0).reshape(self.chunks, *outer, inner * size, k)

    def join(self, x: Array) -> Array:
        """From `[chunks, ..., 1]` to `[*tokens]`."""
        rank, size = len(self.groups), math.prod(x.shape[1:]) // math.prod(self.groups)
        x = jnp.moveaxis(x.reshape(self.chunks, *self.groups, size), 0, rank)
        x = _resized(x.reshape(*self.groups, self.chunks * size), rank, math.prod(self.lengths))
        x = jnp.moveaxis(x.reshape(self.groups + self.lengths), range(rank), range(0, 2 * rank, 2))
        return x.reshape([a * b for a, b in zip(self.groups, self.lengths, strict=True)])


def _resized(x: Array, axis: int, length: int) -> Array:
    """`x`, cut or filled up with zeros along one axis."""
    padding = [(0, length - n if i == axis else 0, 0) for i, n in enumerate(x.shape)]
    return lax.pad(x, jnp.zeros((), x.dtype), padding)


class Plan(NamedTuple):
    """The options that shape the program.

    Attributes:
        shards: The `shard_map` axes that split the classes. All their shards get the same values.
        chunk_size: The tokens to take at once, if the user chose.
        wide_logits: Whether the logits of narrow operands stay in float32.
    """

    shards: tuple[Hashable, ...]
    chunk_size: int | None
    wide_logits: bool

    def logits(self, hidden: Array, kernel: Array) -> Array:
        return (_wide_product if self.wide_logits else jnp.dot)(hidden, kernel)


@jax.custom_jvp
def _wide_product(hidden: Array, kernel: Array) -> Array:
    """A product that is not rounded to its operands' dtype, though its gradient's products are."""
    return jnp.dot(hidden, kernel, preferred_element_type=dtypes.wide(kernel.dtype))


@_wide_product.defjvp
def _wide_product_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    return _wide_product(*primals), dtypes.widen(jax.jvp(jnp.dot, primals, tangents)[1])


def mapped(f: Callable[..., Any], plan: Plan, layout: Layout, rows: tuple, shared: tuple) -> Any:
    """`f(logits, rows, shared)`, with values for each token. The backward pass repeats each chunk.

    `rows` starts with a tuple of hidden states, and `shared` with a kernel for each.
    """
    chunks, shared = sharding.varying_alike(jax.tree.map(layout.split, rows), shared)
    wide, values = jax.tree.map(dtypes.widen, shared), lax.stop_gradient(shared)

    def restore(wide: Array, value: Array) -> Array:
        return _narrowed(wide, value) if jnp.issubdtype(value.dtype, jnp.floating) else value

    @functools.partial(
        jax.checkpoint,
        prevent_cse=False,
        policy=jax.checkpoint_policies.save_only_these_names(SUMS),
    )
    def step(chunk: tuple) -> Any:
        kernels, shared = jax.tree.map(restore, wide, values)
        return f(list(map(plan.logits, chunk[0], kernels)), chunk[1], shared)

    return lax.pmean(jax.tree.map(layout.join, lax.map(step, chunks)), plan.shards)


@jax.custom_jvp
def _narrowed(wide: Array, value: Array) -> Array:
    """`wide.astype(value.dtype)`, where `value` is that already. Only the gradient is wide."""
    return value


@_narrowed.defjvp
def _narrowed_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    return _narrowed(*primals), tangents[0].astype(primals[1].dtype)


def summed(
    f: Callable[..., Array], plan: Plan, layout: Layout, rows: tuple, shared: tuple
) -> Array:
    """The number `f(logits, rows, shared)`, which must be a sum over the tokens.

    `rows` starts with the hidden state, and `shared` with the kernel. The gradient is made along
    with the value, so that no chunk is made twice.
    """
    return _summed(f, plan, *sharding.varying_alike(jax.tree.map(layout.split, rows), shared))


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _summed(f: Callable[..., Array], plan: Plan, chunks: tuple, shared: tuple) -> Array:
    values = lax.map(lambda chunk: f(plan.logits(chunk[0], shared[0]), chunk[1], shared[1]), chunks)
    return lax.pmean(values.sum(), plan.shards)


@functools.partial(_summed.defjvp, symbolic_zeros=True)
def _summed_jvp(f: Callable[..., Array], plan: Plan, primals: tuple, tangents: tuple) -> Any:
    moves = jax.tree.map(
        lambda t: not isinstance(t, SymbolicZero) and t.dtype != jax.dtypes.float0, tangents
    )

    def moving(tree: Any, moves: Any) -> Any:
        return jax.tree.map(lambda x, moves: x if moves else None, tree, moves)

    def step(sums: Any, chunk: tuple, shared: tuple) -> tuple[Any, Any]:
        hidden, kernel, others = chunk[0], shared[0], (chunk[1], shared[1])

        def of_logits(logits: Array, moved: Any) -> Array:
            return f(logits, *jax.tree.map(lambda x, m: x if m is None else m, others, moved))

        value, (by_logits, (by_rows, by_shared)) = jax.value_and_grad(of_logits, (0, 1))(
            plan.logits(hidden, kernel), moving(others, (moves[0][1], moves[1][1]))
        )
        by_logits = by_logits.astype(kernel.dtype)
        by_hidden = jnp.dot(by_logits, kernel.T) if moves[0][0] else None
        by_kernel = None
        if moves[1][0]:
            by_kernel = jnp.tensordot(
                jnp.moveaxis(hidden, -1, 0),
                by_logits,
                hidden.ndim - 1,
                preferred_element_type=dtypes.wide(kernel.dtype),
            )
        sums = jax.tree.map(lambda a, b: a + dtypes.widen(b), sums, (by_kernel, by_shared))
        return sums, (value, (by_hidden, by_rows))

    zeros = jax.tree.map(lambda x: jnp.zeros_like(dtypes.widen(x)), moving(primals[1], moves[1]))
    by_shared, (values, by_chunks) = _scan(step, zeros, *primals)
    total = values.sum()
    changes = jax.tree.map(
        lambda gradient, tangent: (
            gradient.astype(total.dtype) * tangent.astype(total.dtype)
        ).sum(),
        (by_chunks, by_shared),
        moving(tangents, moves),
    )
    return lax.pmean((total, sum(jax.tree.leaves(changes), jnp.zeros_like(total))), plan.shards)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _scan(step: Callable[..., Any], carry: Any, chunks: Any, shared: Any) -> Any:
    """A `scan` that differentiation leaves whole.

    It would move every constant out of a bare one, and so store masks of a chunk's logits' size.
    """
    return lax.scan(lambda carry, chunk: step(carry, chunk, shared), carry, chunks)


@_scan.defjvp
def _scan_jvp(step: Callable[..., Any], primals: tuple, tangents: tuple) -> Any:
    return jax.jvp(functools.partial(_scan.fun, jax.checkpoint(step)), primals, tangents)
