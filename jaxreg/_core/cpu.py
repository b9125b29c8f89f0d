"""Hints for XLA's CPU back end. An accelerator gets the plain formula that each one wraps.

No hint changes a value by more than a rounding.
"""

import functools
import operator
import zlib
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

P = ParamSpec("P")
S = TypeVar("S")
T = TypeVar("T")
Pair: TypeAlias = tuple[Array, Array]
Shape: TypeAlias = tuple[int, ...]
_LONGEST = 32_768


def apart(function: Callable[..., T], *arguments: Any) -> T:
    """`function(*arguments)`. On CPU, its inputs and its outputs are written to memory.

    That backend fuses a chain of gathers and selects into one scalar loop: a crop, a flip and a
    cutout take ten times as long together as apart. It drops barriers before it fuses, but it never
    fuses into or out of a conditional.
    """
    # Elsewhere the condition is a plain constant, which the compiler folds away.
    always = lax.platform_dependent(
        cpu=lambda: lax.optimization_barrier(jnp.asarray(True)), default=lambda: jnp.asarray(True)
    )
    # Without the checkpoint, a gradient would pass every intermediate out of the conditional.
    traced_once = jax.checkpoint(lambda: function(*arguments), prevent_cse=False)
    return lax.cond(always, traced_once, lambda: jax.tree.map(jnp.zeros_like, traced_once()))


def stored(values: T) -> T:
    """Small values, computed once and not again for each element that they are broadcast to.

    That makes variational dropout 1.3 to 1.8 times as fast.
    """
    return apart(lambda: values)


def axis_by_axis(pool: Callable[[Array, Sequence[int]], Array]) -> Callable[..., Array]:
    """On CPU, pools over a window one axis at a time. For DropBlock that is 13 times as fast."""

    def pooled(x: Array, window: Sequence[int]) -> Array:
        def in_turn(x: Array) -> Array:
            for axis, side in enumerate(window):
                x = pool(x, [side if i == axis else 1 for i in range(x.ndim)]) if side > 1 else x
            return x

        return lax.platform_dependent(x, cpu=in_turn, default=lambda x: pool(x, window))

    return pooled


def tuned(function: Callable[[S], T], setting: S, *, on_cpu: S) -> T:
    """`function(setting)`, but `function(on_cpu)` on CPU.

    A tile that suits an accelerator overflows a CPU's caches. With its own tiles, the gradient of
    causal attention over 4,096 tokens is 1.3 times as fast there.
    """
    if setting == on_cpu:
        return function(setting)
    return lax.platform_dependent(cpu=lambda: function(on_cpu), default=lambda: function(setting))


def row_sum(factors: Sequence[Callable[..., Array]], x: Array, *operands: Any) -> Array:
    """The sum along the last axis, which is kept, of the product of each `factor(x, *operands)`.

    The factors are elementwise, and the arrays have one rank. On CPU a sum fuses only with
    operations that nothing else uses: if two passes share `x - peak`, or `x` widened to float32, it
    is written to memory in full. So there each factor reads its own alias of the operands. A fused
    sum of more than 32,768 elements is also slower for each, so a longer row is summed in equal
    parts if it has a small divisor. Together these make cross-entropy 1.3 to 2.3 times as fast.
    """

    def total(terms: Any) -> Array:
        return functools.reduce(operator.mul, terms).sum(-1, keepdims=True)

    def plain(*operands: Any) -> Array:
        return total(factor(*operands) for factor in factors)

    def split(x: Array) -> Array:
        return x[..., None] if x.shape[-1] == 1 else x.reshape(*x.shape[:-1], parts, -1)

    def on_cpu(*operands: Any) -> Array:
        operands = jax.tree.map(split, operands) if parts > 1 else operands
        # Barriers with different tags are not merged, as long as the result depends on the tags.
        name = " ".join(factor.__qualname__ for factor in factors).encode()
        tags = [np.uint32(zlib.crc32(name, i)) for i in range(len(factors))]
        aliases, hidden = zip(*(lax.optimization_barrier((operands, t)) for t in tags), strict=True)
        sums = total(factor(*alias) for factor, alias in zip(factors, aliases, strict=True))
        sums = jnp.where((jnp.stack(hidden) == np.stack(tags)).all(), sums, 0)
        return lax.optimization_barrier(sums).sum(-2) if parts > 1 else sums

    # A row that may be sharded stays whole, since the parts would not follow its shards.
    length, may_be_sharded = x.shape[-1], jax.typeof(x).sharding.mesh.auto_axes
    is_long = isinstance(length, int) and x.size != 0 and not may_be_sharded
    divisors = range(-(-length // _LONGEST), 64) if is_long else ()
    parts = next((n for n in divisors if length % n == 0), 1)
    return lax.platform_dependent(x, *operands, cpu=on_cpu, default=plain)


def unless_on_cpu(plain: Callable[..., Any], shortcut: Callable[..., Any], *arguments: Any) -> Any:
    """`plain(*arguments)`, or on CPU the same values from `shortcut(*arguments)`.

    There a sum does not fuse with a select. So a label's logit is gathered and not summed under a
    one-hot mask, and the classes are not padded to a round number and masked.
    """
    return lax.platform_dependent(*arguments, cpu=shortcut, default=plain)


def _applies(x: Array, axes: Shape) -> bool:
    """Whether `x` is real, on no mesh, and summed over enough rows that run along its last axis."""
    known = all(isinstance(size, int) and size for size in x.shape)
    plain = known and not jnp.iscomplexobj(x) and jax.typeof(x).sharding.mesh.empty
    return plain and x.ndim - 1 not in axes and any(x.shape[axis] > 2 for axis in axes)


def _applies_in_groups(x: Array, axes: Shape) -> bool:
    """The same for `[..., groups, group_size]`, whose last axis is summed too."""
    return _applies(lax.collapse(x, x.ndim - 2), axes[:-1])


def _sum_pair(a: Array, b: Array, axes: Shape) -> Pair:
    """Both sums. Up to 16 parts of one axis are added first, in one pass, which leaves little."""

    def cost(axis: int, parts: int) -> float:
        padding = -a.shape[axis] % parts
        return 1 / parts + (0.2 + padding / a.shape[axis] if padding else 0)

    axis, parts = min(((i, n) for i in axes for n in range(1, 17)), key=lambda c: cost(*c))
    pads = [(0, -size % parts if i == axis else 0) for i, size in enumerate(a.shape)]
    both = jnp.pad(lax.complex(a, b), pads)
    both = both.reshape(*a.shape[:axis], parts, -1, *a.shape[axis + 1 :]).sum(axis)
    return both.real.sum(axes, keepdims=True), both.imag.sum(axes, keepdims=True)


def computed_once(mean: Callable[[Array, Array | None, Shape], Array]) -> Callable[..., Array]:
    """Wraps `mean(x, mask, axes)` of `[..., groups, group_size]`, which a later pass subtracts."""

    @functools.wraps(mean)
    def wrapped(x: Array, mask: Array | None, axes: Shape) -> Array:
        result = mean(x, mask, axes)
        return stored(result) if _applies_in_groups(x, axes) else result

    return wrapped


def summed_together(sums: Callable[[Array, Array, Shape], Pair]) -> Callable[..., Pair]:
    """Wraps `sums(a, b, axes)`, which keeps the dimensions of `[..., groups, group_size]`.

    A CPU gives each sum a pass of its own, and writes whatever two sums share to memory. It does
    vectorize a short sum of complex numbers, whose two parts can hold the two arrays. With
    `gradients_summed_together`, that makes a norm with its gradients about 1.4 times as fast.
    """

    @functools.partial(jax.custom_jvp, nondiff_argnums=(2,))
    def together(a: Array, b: Array, axes: Shape) -> Pair:
        def by_channel(a: Array, b: Array) -> Pair:
            # A sum over a short last axis is slow, so it comes when little is left.
            rows = [lax.collapse(v, a.ndim - 2) for v in (a, b)]
            pair = _sum_pair(rows[0], rows[1], axes[:-1])
            a, b = (v.reshape(*v.shape[:-1], *a.shape[-2:]) for v in pair)
            return sums(a, b, axes[-1:])

        return lax.platform_dependent(a, b, cpu=by_channel, default=lambda a, b: sums(a, b, axes))

    together.defjvp(
        lambda axes, pair, tangents: (together(*pair, axes), sums(tangents[0], tangents[1], axes))
    )

    def wrapped(a: Array, b: Array, axes: Shape) -> Pair:
        if not _applies_in_groups(a, axes):
            return sums(a, b, axes)
        return stored(together(a, b, axes))

    return wrapped


def gradients_summed_together(line: Callable[[Array, Array, Array], Array]) -> Callable[..., Array]:
    """Wraps an elementwise `line(x, a, b)`, in which `a` and `b` have one shape and broadcast."""

    def wrapped(x: Array, a: Array, b: Array) -> Array:
        shape, axes = x.shape, tuple(axis for axis, size in enumerate(a.shape) if size == 1)
        if not _applies(x, axes):
            return line(x, a, b)
        like = jax.ShapeDtypeStruct(shape, a.dtype)
        # A broadcast is the transpose of a sum, so the gradient of this one is `_sum_pair`.
        by_transpose = jax.linear_transpose(lambda a, b: _sum_pair(a, b, axes), like, like)

        def plain(pair: Pair) -> Pair:
            return jnp.broadcast_to(pair[0], shape), jnp.broadcast_to(pair[1], shape)

        def rule(primals: tuple[Pair], tangents: tuple[Pair]) -> tuple[Pair, Pair]:
            return spread(*primals), lax.platform_dependent(
                *tangents, cpu=by_transpose, default=plain
            )

        spread = jax.custom_jvp(plain)
        spread.defjvp(rule)
        return line(x, *spread(stored((a, b))))

    return wrapped


def staged(function: Callable[P, T]) -> Callable[P, T]:
    """Decorates a function to run `apart`, so that its results are not made again at each use.

    Each use was timed without it. The gains run from 1.2 times, for a blur's padding and a resize's
    weights, to 2.6 times for the table of `equalize`. The uses in a warp's or a crop's geometry
    gain no time. They make it round alike wherever it is read, so that the images of a `Sample`
    are exactly those that the key gives alone.
    """

    @functools.wraps(function)
    def run(*arguments: P.args, **options: P.kwargs) -> T:
        return apart(lambda: function(*arguments, **options))

    return run


@jax.custom_jvp
def to_rgb(plane: Array) -> Array:
    """Broadcasts the last axis to 3. On CPU its gradient adds slices, as so short a sum is slow.

    That makes the gradient of a shift in hue 1.9 times as fast.
    """
    return jnp.broadcast_to(plane, (*plane.shape[:-1], 3))


to_rgb.defjvps(
    lambda tangent, *_: lax.platform_dependent(
        tangent, cpu=lambda t: jnp.concatenate([t] * (3 // t.shape[-1]), -1), default=to_rgb.fun
    )
)


def instead(
    general: Callable[..., T], fused: Callable[..., T], *arguments: Any, slopes: Any = None
) -> T:
    """`fused(*arguments)`, but the equivalent `general` on CPU, and for derivatives everywhere.

    An accelerator does best with one kernel in which each value is read by its own index. A CPU
    does best with whole rows or pixels, and so does the scatter that transposes a read. An
    accelerator may instead take the derivatives of a third equivalent, `slopes`.
    On CPU, a warp by pixels is 5 times as fast as one by values.
    """

    @jax.custom_jvp
    def either(*arguments: Any) -> T:
        return lax.platform_dependent(*arguments, cpu=general, default=fused)

    smooth = (
        functools.partial(lax.platform_dependent, cpu=general, default=slopes)
        if slopes
        else general
    )
    either.defjvp(lambda primals, tangents: jax.jvp(smooth, primals, tangents))
    return either(*arguments)


def one_by_one(function: Callable[[Any, Callable[..., Any]], T], batch: Any) -> T:
    """Maps `function(example, in_turn)` over the batch: in a loop if there is one CPU device.

    `in_turn(branches, value, choices, operands)` passes the value through each chosen branch.
    A loop keeps the image in the cache, and runs only the chosen branches, which is ten times as
    fast. An accelerator needs the whole batch at once, and so runs every branch. So do several
    devices: the batch may be sharded in a way that is not visible here, and a loop would gather it.
    """

    def mapped(mapper: Any, switch: Any, unroll: bool) -> Callable[[Any], T]:
        in_turn = functools.partial(_in_turn, switch, unroll)
        return mapper(lambda example: function(example, in_turn))

    if jax.device_count() > 1:
        on_cpu = mapped(jax.vmap, _select, unroll=False)
    else:
        on_cpu = mapped(lambda f: functools.partial(lax.map, f), lax.switch, unroll=False)
    # An accelerator would copy the batch at each turn of a scan that is not unrolled.
    return lax.platform_dependent(batch, cpu=on_cpu, default=mapped(jax.vmap, _select, unroll=True))


def _in_turn(
    switch: Any, unroll: bool, branches: Any, value: T, choices: Array, operands: Any
) -> T:
    # Without the checkpoint, a gradient would store the intermediates of every branch.
    step = jax.checkpoint(lambda value, turn: (switch(turn[0], branches, value, turn[1]), None))
    return lax.scan(step, value, (choices, operands), unroll=unroll)[0]


def _select(index: Array, branches: Sequence[Callable[..., T]], *operands: Any) -> T:
    """What `vmap` makes of `lax.switch`, except that this also works under `shard_map`."""
    result = branches[0](*operands)
    for number, branch in enumerate(branches[1:], 1):
        result = jax.tree.map(
            functools.partial(jnp.where, index == number), branch(*operands), result
        )
    return result
