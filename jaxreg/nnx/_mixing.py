"""Changes how a layer is called without nesting it, so that its variables keep their paths."""

import functools
from typing import Any, TypeVar

import jax
from flax import nnx

M = TypeVar("M")


def shallow_copy(node: M) -> M:
    """Builds new modules around the same variables, so that updates still reach the original."""
    return nnx.merge(*nnx.split(node))


def snapshot(node: Any) -> tuple:
    """`nnx.split(node)`, with the present value in the place of each mutable `Ref`."""
    return jax.tree.map(lambda x: x[...] if isinstance(x, jax.Ref) else x, nnx.split(node))


@functools.cache
def subclass(mixin: type, base: type) -> type:
    """The class with the mixin's methods in front of those of `base`."""
    return type(base.__name__, (mixin, base), {"__module__": mixin.__module__})


def recast(kind: type, layer: nnx.Module) -> Any:
    """An instance of `kind` that takes over the layer's attributes."""
    result = object.__new__(kind)
    vars(result).update(vars(layer))
    return result


def extended(mixin: type, layer: nnx.Module) -> Any:
    """The layer, recast so that the mixin's methods come before its own."""
    return recast(subclass(mixin, type(layer)), layer)


def substituted(root: Any, new: dict[int, nnx.Module]) -> Any:
    """The graph, changed in place, with `new[id(module)]` wherever it held such a module.

    Unlike `nnx.recursive_map`, this reaches into tuples, and follows cycles.
    """

    def is_node(value: Any) -> bool:
        return isinstance(value, nnx.Pytree | nnx.Variable)

    def swap(tree: Any) -> Any:
        held, structure = jax.tree.flatten(tree, is_leaf=is_node)
        if new.keys().isdisjoint(map(id, held)):
            return tree
        return structure.unflatten(new.get(id(value), value) for value in held)

    for _, module in [*nnx.iter_modules(root)]:
        attributes = vars(new.get(id(module), module))
        attributes.update({name: swap(value) for name, value in attributes.items()})
    return swap(root)
