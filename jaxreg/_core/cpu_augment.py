"""More hints for XLA's CPU back end, for images. No value changes by more than a rounding."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.cpu import apart

P = ParamSpec("P")
T = TypeVar("T")


def staged(function: Callable[P, T]) -> Callable[P, T]:
    """Decorates a function to run `apart`, so that its results are not made again at each use.

    It makes nearest sampling 1.5 times as fast, and erasing with noise 1.3 times.
    """

    @functools.wraps(function)
    def run(*arguments: P.args, **options: P.kwargs) -> T:
        return apart(lambda: function(*arguments, **options))

    return run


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
