"""Finds the batch norms that can be folded into a layer before them, and checks the result."""

import collections
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.ad_checkpoint import checkpoint_name

from jaxreg._core import checks
from jaxreg._layers.batch_norm import Path, tracing_for


def is_linear(layer: Any, kinds: tuple[type, ...]) -> bool:
    """Whether the layer is of one of these very classes, with its outputs last in its kernel."""
    return type(layer) in kinds and not getattr(layer, "transpose_kernel", False)


class _Mark(NamedTuple):
    is_norm: bool
    path: Path


class Folding:
    """Marks the output of each linear layer and the input of each norm, in one trace of a model.

    Only the traced program shows whether anything else, such as a residual sum, reads the output
    of a layer. So the marks are looked up in its jaxpr.
    """

    def __init__(self) -> None:
        self._marks: dict[str, _Mark] = {}
        self._narrow = False

    def mark(self, path: Path, value: Array, *, is_norm: bool) -> Array:
        name = f"jaxreg {path}"
        self._marks[name] = _Mark(is_norm, path)
        self._narrow |= value.dtype.itemsize < 4
        return checkpoint_name(value, name)

    def pairs(self, marked: Callable[[], Any], norms: Collection[Path]) -> dict[Path, Path]:
        """Maps a norm's path to that of a layer which, at every call, feeds it and nothing else."""
        with tracing_for(object()):
            links = collections.Counter(self._links(jax.make_jaxpr(marked)().jaxpr))
        calls = collections.Counter(mark for mark, _ in links.elements())
        found = {
            user.path: mark.path
            for (mark, user), count in links.items()
            if user and user.is_norm and user.path in norms and not mark.is_norm
            if count == calls[mark] == calls[user]
        }
        if not found:
            raise ValueError(
                "model has no batch norm to fold. One must directly follow a dense layer or a "
                "convolution of Flax's, whose output nothing else uses."
            )
        return found

    def _links(self, jaxpr: Any) -> Iterator[tuple[_Mark, _Mark | None]]:
        """Pairs each mark with the only user of its value if that is a mark, and else with None."""
        users, marked = collections.defaultdict(list), []
        for equation in jaxpr.eqns:
            mark = self._marks.get(equation.params.get("name"))
            if mark:
                marked.append((mark, equation.outvars[0]))
            for value in equation.invars:
                users[id(value)].append(mark)
            for inner in jax.tree.leaves(equation.params):
                if hasattr(inner, "eqns"):
                    yield from self._links(getattr(inner, "jaxpr", inner))
        for value in jaxpr.outvars:
            users[id(value)].append(None)
        for mark, value in marked:
            yield mark, users[id(value)][0] if len(users[id(value)]) == 1 else None

    def check(self, folded: Any, original: Any) -> None:
        """Refuses a model that uses a kernel in some way that the marks do not show."""
        for new, old in zip(*map(jax.tree.leaves, (folded, original)), strict=True):
            if checks.is_traced(old) or not jnp.issubdtype(old.dtype, jnp.floating):
                continue
            new, old = np.nan_to_num(np.array([new, old], np.float64), posinf=0, neginf=0)
            change, size = (abs(a).max(initial=0) for a in (new - old, old))
            if change > (0.1 if self._narrow else 1e-3) * size:
                raise ValueError(
                    f"Folding changes the output of model by {change:.3g}, in values up to "
                    f"{size:.3g}. A kernel may be tied or normalized. Leave its norm out of "
                    "`layers`."
                )
