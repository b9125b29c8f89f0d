"""Attention a tile at a time, so that neither it nor its derivative holds all the weights.

Rabe and Staats, "Self-attention Does Not Need O(n^2) Memory", 2021, and Dao et al.,
"FlashAttention", 2022. The derivative is a forward-mode rule that makes each tile again. JAX
transposes that into the backward pass, so both modes and higher orders work.
"""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero

from jaxreg._core import cpu, dtypes, sharding
from jaxreg.noise._attention_weights import Block, Form, Sums, merge, normalized, weigh

# Up to _SHORT squared, the logits are made whole. No tile is made smaller than that to skip work.
_SHORT = 256
# Spans of queries, each with all the keys that it sees, move fewer bytes than a loop over tiles.
# But each is compiled, and together they take memory that is quadratic, so both are bounded.
_SPANS = 4


class Plan(NamedTuple):
    """The shape of a tile. With no width, the tiles are spans, and there is no loop."""

    height: int
    width: int | None


class Range(NamedTuple):
    """`size` rows from `start`. Those before `first` belong to the tile before."""

    start: Any
    size: int
    first: Any = None


def _part(length: int, most: int) -> int:
    """The size of the fewest nearly equal parts, rounded up to suit matrix units."""
    return min(length, 64 * math.ceil(length / math.ceil(length / most) / 64))


def _plan(block: Block, form: Form, longest_spans: int, side: int) -> Plan:
    *_, queries, depth = block.query.shape
    keys = block.key_.shape[-1]
    before, after = form.window
    reach = queries + keys
    if before is not None and after is not None and form.offset is not None:
        reach = before + after
    height = _part(queries, max(_SHORT, math.ceil(queries / _SPANS)))
    if max(queries, keys) <= longest_spans and height <= max(_SHORT, reach):
        return Plan(height, None)
    # A tile of shallow heads would outweigh the operands.
    side = min(side, max(_SHORT, 16 * depth))
    height = _part(queries, min(side, max(_SHORT, reach)))
    return Plan(height, _part(min(keys, height + reach), side**2 // height))


def _seen(start: int, size: int, keys: int, form: Form) -> range:
    """The keys that the window leaves to these queries, or one key if it leaves none."""
    before, after = form.window
    if form.offset is None:
        return range(keys)
    low = 0 if before is None else min(max(start + form.offset - before, 0), keys - 1)
    high = keys if after is None else min(start + form.offset + size + after, keys)
    return range(low, max(high, low + 1))


def _slice(x: Array, axis: int, part: Range) -> Array:
    """Part of an axis, or all of one that broadcasts."""
    if x.shape[axis] in (1, part.size):
        return x
    if isinstance(part.start, int):
        return lax.slice_in_dim(x, part.start, part.start + part.size, axis=axis)
    return lax.dynamic_slice_in_dim(x, part.start, part.size, axis, allow_negative_indices=False)


def _place(x: Array, tile: Array, rows: Range) -> Array:
    return lax.dynamic_update_slice_in_dim(x, tile, rows.start, -2, allow_negative_indices=False)


def _tile(block: Block, rows: Range, columns: Range) -> Block:
    """The operands of these queries and keys. Any of them may be None."""
    query = jax.tree.map(lambda x: _slice(x, -2, rows), block.query)
    key_, value = jax.tree.map(lambda x: _slice(x, -1, columns), (block.key_, block.value))
    pairs = jax.tree.map(lambda x: _slice(_slice(x, -2, rows), -1, columns), block.pairs)
    return block._replace(query=query, key_=key_, value=value, pairs=pairs)


def _without_overlap(tile: Block, rows: Range, columns: Range) -> Block:
    """The last tile along an axis is moved back to fit, which spares padding every operand."""
    masks, rank = tile.pairs.masks, tile.query.ndim
    for axis, part in ((rank - 2, rows), (rank - 1, columns)):
        if part.first is not None:
            shape = [part.size if i == axis else 1 for i in range(rank)]
            masks += (lax.broadcasted_iota(np.int32, shape, axis) >= part.first - part.start,)
    return tile._replace(pairs=tile.pairs._replace(masks=masks))


def _over_tiles(
    block: Block,
    form: Form,
    plan: Plan,
    f: Callable[[Range, Range], Any],
    combine: Callable[[Any, Any, Range], Any],
    empty: Any,
) -> Any:
    """Gathers `f(rows, columns)`, a tree of arrays with a row for each query, over the tiles."""
    queries, keys, (height, width) = block.query.shape[-2], block.key_.shape[-1], plan
    seen = {top: _seen(top, height, keys, form) for top in range(0, queries, height)}
    if width is None:
        spans = [
            f(Range(top, min(height, queries - top)), Range(columns.start, len(columns)))
            for top, columns in seen.items()
        ]
        return jax.tree.map(lambda *parts: jnp.concatenate(parts, -2), *spans)

    corners = np.array([(top, left) for top in seen for left in seen[top][::width]], np.int32)

    def fit(corner: Array, axis: int, size: int, length: int) -> Range:
        overhangs = corners[:, axis].max() + size > length
        start = jnp.minimum(corner[axis], length - size)
        return Range(start, size, corner[axis] if overhangs else None)

    @functools.partial(jax.checkpoint, prevent_cse=False)
    def step(so_far: Any, corner: Array) -> tuple[Any, None]:
        rows, columns = fit(corner, 0, height, queries), fit(corner, 1, width, keys)
        return combine(so_far, f(rows, columns), rows), None

    return lax.scan(step, empty, corners)[0]


def _nothing(block: Block) -> Sums:
    """The sums over no keys."""
    wide, rows = dtypes.wide(block.query.dtype), block.query.shape[:-1]
    values, zeros = (
        jnp.zeros_like(block.query, wide, (*rows, width)) for width in (block.value.shape[-2], 1)
    )
    return Sums(values, zeros, zeros.real + jnp.finfo(wide).min)


def _finished(sums: Sums, block: Block) -> Sums:
    """The sums with the final output as `values`, so that the gradient needs no other copy."""
    output = normalized(sums.values, sums, block).astype(block.query.dtype)
    return sums._replace(values=output.swapaxes(-2, -3))


@functools.partial(jax.custom_jvp, nondiff_argnums=(1, 2))
def _tiled(block: Block, form: Form, plan: Plan) -> Sums:
    def sums(rows: Range, columns: Range) -> Sums:
        return weigh(_without_overlap(_tile(block, rows, columns), rows, columns), form)[0]

    def combine(so_far: Sums, new: Sums, rows: Range) -> Sums:
        merged = merge(jax.tree.map(lambda x: _slice(x, -2, rows), so_far), new)
        return jax.tree.map(lambda x, tile: _place(x, tile, rows), so_far, merged)

    result = _over_tiles(block, form, plan, sums, combine, _nothing(block))
    return _finished(result, block)


def _change(block: Block, peak: Array, tangents: Block, form: Form, plan: Plan) -> Any:
    """The derivative of the sums' `values` and `total`. `tangents` has None for what is still."""
    structure = jax.tree.structure(block)
    # Wide tangents make the backward pass add up the tiles' gradients in at least float32.
    tangents = jax.tree.map(dtypes.widen, tangents)

    def change(rows: Range, columns: Range) -> tuple[Array, Array]:
        leaves = jax.tree.leaves(_tile(block, rows, columns))
        steps = structure.flatten_up_to(_tile(tangents, rows, columns))
        steps = {i: t.astype(leaves[i].dtype) for i, t in enumerate(steps) if t is not None}

        def sums(moved: dict[int, Array]) -> tuple[Array, Array]:
            tile = structure.unflatten([moved.get(i, x) for i, x in enumerate(leaves)])
            return weigh(_without_overlap(tile, rows, columns), form, _slice(peak, -2, rows))[0][:2]

        return jax.jvp(sums, ({i: leaves[i] for i in steps},), (steps,))[1]

    def add(so_far: Any, new: Any, rows: Range) -> Any:
        # XLA does this in place. Its transpose is a slice, where that of an update would be a copy.
        return jax.tree.map(lambda x, tile: x + _place(jnp.zeros_like(x), tile, rows), so_far, new)

    return _over_tiles(block, form, plan, change, add, _nothing(block)[:2])


@functools.partial(_tiled.defjvp, symbolic_zeros=True)
def _tiled_jvp(form: Form, plan: Plan, primals: Any, tangents: Any) -> tuple[Sums, Sums]:
    @jax.checkpoint
    def derivative(block: Block, result: Sums, moving: Block) -> tuple[Array, Array]:
        values, total = _change(block, result.peak, moving, form, plan)
        output = dtypes.widen(result.values).swapaxes(-2, -3)
        values -= total * jnp.where(jnp.isnan(output), 0, output)
        values = normalized(values, result, block, otherwise=0)
        return values.astype(result.values.dtype).swapaxes(-2, -3), total

    result = _tiled(primals[0], form, plan)
    moving = jax.tree.map(lambda t: None if isinstance(t, SymbolicZero) else t, tangents[0])
    values, total = derivative(primals[0], result, moving)
    return result, jax.tree.map(jnp.zeros_like, result)._replace(values=values, total=total)


def attend(block: Block, form: Form, with_weights: bool) -> tuple[Array, Array | None]:
    """The output, `[*batch, length, heads, depth]`, and the softmax if it is asked for."""
    area = block.query.shape[-2] * block.key_.shape[-2]
    if with_weights or form.einsums or jax.export.is_symbolic_dim(area) or area <= _SHORT**2:
        sums, weights = weigh(block, form)
        weights = normalized(weights, sums, block) if with_weights else None
        return _finished(sums, block).values, weights
    # Tiles are cut from `[..., depth, length]`, so that the products which make the gradients of
    # the key and the value need not transpose the weights.
    block = block._replace(key_=block.key_.mT, value=block.value.mT)
    form = dataclasses.replace(form, axes="dk")
    return cpu.tuned(
        functools.partial(_tiled, *sharding.varying_alike(block), form),
        _plan(block, form, longest_spans=4096, side=1024),
        on_cpu=_plan(block, form, longest_spans=1024, side=512),
    ).values, None
