"""A hint for sums along the rows of a large array on XLA's CPU back end. No value changes."""

import functools
import operator
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

_LONGEST = 32_768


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
