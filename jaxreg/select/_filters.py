"""Tells booleans, predicates and NNX filters apart, and runs the filters without Flax."""

import inspect
from typing import Any

import numpy as np

from jaxreg._core import checks, leaves


def is_flag(value: Any) -> bool:
    """Whether the value is one boolean that is not traced."""
    is_bool = isinstance(value, bool) or getattr(value, "dtype", None) == np.dtype(bool)
    return is_bool and not checks.is_traced(value) and not np.ndim(value)


def is_function(value: Any) -> bool:
    """Whether the value is callable, and is not a model whose leaves are booleans."""
    return callable(value) and not any(is_flag(leaf.value) for leaf in leaves.flatten(value))


def passes(filter: Any, path: tuple[Any, ...], value: Any) -> bool:
    """Whether a leaf passes a predicate, a variable type, or any of a tuple of them."""
    if isinstance(filter, tuple):
        return any(passes(each, path, value) for each in filter)
    verdict = isinstance(value, filter) if isinstance(filter, type) else filter(path, value)
    if not is_flag(verdict):
        raise TypeError(
            f"select must give an untraced boolean for each leaf, got {checks.show(verdict)} for "
            f"{path}. Decide by its path, shape or dtype, and not by its values."
        )
    return bool(verdict)


def needs_variables(filter: Any) -> bool:
    """Whether any part of an NNX filter asks for a variable's type or tag."""
    parts = (
        [filter.predicate] if hasattr(filter, "predicate") else getattr(filter, "predicates", [])
    )
    asks = isinstance(filter, type) or hasattr(filter, "type") or hasattr(filter, "tag")
    return asks or any(map(needs_variables, filter if isinstance(filter, tuple) else parts))


def is_filter(function: Any) -> bool:
    """Whether the function judges one leaf at a time, unlike a mask function of the whole tree."""
    if isinstance(function, type):
        return True
    parameters = inspect.signature(function).parameters.values()
    return sum(each.default is each.empty for each in parameters) > 1
