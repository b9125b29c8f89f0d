"""Lets a function take another setting on XLA's CPU back end. No value changes but by rounding."""

from collections.abc import Callable
from typing import TypeVar

from jax import lax

S = TypeVar("S")
T = TypeVar("T")


def tuned(function: Callable[[S], T], setting: S, *, on_cpu: S) -> T:
    """`function(setting)`, but `function(on_cpu)` on CPU.

    A tile that suits an accelerator overflows a CPU's caches. With its own tiles, the gradient of
    causal attention over 4,096 tokens is 1.3 times as fast there.
    """
    if setting == on_cpu:
        return function(setting)
    return lax.platform_dependent(cpu=lambda: function(on_cpu), default=lambda: function(setting))
