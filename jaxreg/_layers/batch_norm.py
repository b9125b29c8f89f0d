"""What Linen and NNX share in freezing batch norms and recomputing their statistics."""

import fnmatch
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg._core import checks, dtypes
from jaxreg.normalization import BatchStats, batch_norm

Globs: TypeAlias = str | Sequence[str]
"""One or more globs of layers' paths, such as `"backbone/*"`."""
Path: TypeAlias = tuple[Any, ...]

# A `jit` inside the model is traced again for each value of this context. Without it, the `jit`
# would replay a trace from before we changed the layers, or keep our changes for later calls.
tracing_for = jax.make_user_context()


def chosen(paths: Iterable[Path], layers: Globs) -> frozenset[Path]:
    """The paths of the batch norms that match any of the globs, each of which must match some."""
    names, found = {"/".join(map(str, path)): path for path in paths}, set()
    if not names:
        raise ValueError("model has no batch norm, or its variables have no batch_stats.")
    for glob in layers if isinstance(layers, list | tuple) and layers else [layers]:
        checks.instance("layers", glob, str, "a glob of layers' paths, or a list of them")
        if not (matches := [name for name in names if fnmatch.fnmatchcase(name, str(glob))]):
            raise ValueError(
                f"layers={glob!r} matches no batch norm. Their paths are {checks.show([*names])}."
            )
        found.update(names[name] for name in matches)
    return frozenset(found)


def each(batches: Iterable[Any]) -> Iterator[Any]:
    """Yields the batches. A lone array is refused, as each of its rows would pass for a batch."""
    lone = isinstance(batches, Array | np.ndarray | str | dict) or not isinstance(batches, Iterable)
    rule = "batches must be a list or an iterator of the model's inputs"
    checks.require_type(not lone, rule, batches, "For one batch, pass [batch].")
    empty = True
    for batch in batches:
        empty = False
        yield checks.array("batches", batch) if isinstance(batch, np.ndarray) else batch
    if empty:
        raise ValueError("batches is empty. If it is an iterator, it may have been used up.")


class Tally(NamedTuple):
    """A batch norm's statistics over the `count` values that each feature has seen so far."""

    mean: Array
    var: Array
    count: Array  # pyright: ignore[reportIncompatibleMethodOverride]

    @classmethod
    def start(cls, mean: Array, var: Array) -> "Tally":
        """An empty tally. It holds the old statistics, for any feature that sees no value."""
        return cls(dtypes.widen(mean), dtypes.widen(var), jnp.zeros_like(var, np.float32))

    def add(self, layer: Any, x: Array, mask: Array | None) -> "Tally":
        """Merges in the moments of a layer's input, by the formula of Chan, Golub and LeVeque."""
        options = {"axis": layer.axis, "mask": mask, "axis_name": layer.axis_name}
        blank = BatchStats(jnp.zeros_like(self.mean), jnp.zeros_like(self.var))
        mean, var = batch_norm(x, blank, momentum=0, **options)[1]
        features = checks.axes("axis", layer.axis, x.ndim)
        counted = jnp.ones(x.shape, bool) if mask is None else jnp.broadcast_to(mask, x.shape) != 0
        size = counted.sum([i for i in range(x.ndim) if i not in features], np.float32)
        size = size if layer.axis_name is None else jax.lax.psum(size, layer.axis_name)
        unbiased, count = getattr(layer, "unbiased", False), self.count + size

        def correction(count: Array) -> Array | float:
            return jnp.maximum(count, 1) / jnp.maximum(count - 1, 1) if unbiased else 1.0

        share = size / jnp.maximum(count, 1)
        old_mean = jnp.where(self.count > 0, self.mean, mean)
        old_var = jnp.where(self.count > 0, self.var / correction(self.count), var)
        gap = mean - old_mean
        var = old_var + share * (var - old_var) + share * (1 - share) * abs(gap) ** 2
        new = Tally(old_mean + share * gap, var * correction(count), count)
        return jax.tree.map(lambda new, old: jnp.where(size > 0, new, old), new, self)


def bound(axis_name: Any) -> Any:
    """The name, if a map inside the model binds it. Else None, as `jit` pools a sharded batch."""
    try:
        jax.lax.axis_size(axis_name or ())
    except NameError:
        return None
    return axis_name
