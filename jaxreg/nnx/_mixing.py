"""Changes how a layer is called without nesting it, so that its variables keep their paths."""

import functools
from typing import Any, TypeVar

from flax import nnx

M = TypeVar("M")


def shallow_copy(node: M) -> M:
    """New modules around the same variables, so that updates still reach the original."""
    return nnx.merge(*nnx.split(node))


@functools.cache
def _subclass(mixin: type, base: type) -> type:
    return type(base.__name__, (mixin, base), {"__module__": mixin.__module__})


def mix_in(mixin: type, layer: Any) -> None:
    """Puts the mixin's methods in front of the layer's own, in place."""
    object.__setattr__(layer, "__class__", _subclass(mixin, type(layer)))
