"""The copy of the best parameters, on the device or on the host."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg._core import checks, leaves


def arrays(params: Any) -> Any:
    """The values of `params` now, which must all be arrays."""
    for path, value in leaves.flatten(params):
        if not (hasattr(value, "dtype") or jnp.isscalar(value)):
            raise TypeError(
                f"params must hold only arrays, but the leaf {path!r} is {checks.show(value)}. "
                "Pass nnx.state(model), or eqx.filter(model, eqx.is_array)."
            )
    return jax.tree.map(leaves.read, params)


def choose(improved: Array, valid: Array, params: Any, best: Any) -> Any:
    """The snapshot after an evaluation. It is NaN if the rule's traced numbers are not valid."""

    def leaf(new: Array, old: Array) -> Array:
        chosen = jnp.where(improved, new, old)
        return checks.poison(chosen, valid) if jnp.issubdtype(chosen.dtype, jnp.inexact) else chosen

    return jax.tree.structure(best).unflatten(map(leaf, *_paired(params, best)))


def on_host(improved: Array, params: Any, best: Any, overwrite: bool) -> Any:
    """Does what `choose` does for a snapshot in NumPy arrays, copying only at a new best."""
    if checks.is_traced(improved):
        raise ValueError(
            "stopper.on_host() copies to NumPy, so it cannot run under jit or in stopper.run. Call "
            "update from a Python loop, or use stopper.in_place()."
        )
    pairs = zip(*_paired(params, best), strict=True)
    if not improved:
        return best
    return jax.tree.structure(best).unflatten(
        to_host(a, b if overwrite else None) for a, b in pairs
    )


def to_host(value: Any, into: Any = None) -> Any:
    """A copy in host memory. PRNG keys, which NumPy cannot hold, stay where they are."""
    if checks.is_traced(value) or jnp.issubdtype(jnp.result_type(value), jax.dtypes.prng_key):
        return jnp.array(value)
    if isinstance(into, np.ndarray) and into.flags.writeable:
        into[...] = leaves.read(value)
        return into
    return np.array(leaves.read(value))


def _paired(params: Any, best: Any) -> tuple[list[Any], list[Any]]:
    """The leaves of the parameters and of the snapshot, which must agree in paths and shapes."""
    new, old = ({leaf.path: leaf.shape for leaf in leaves.flatten(t)} for t in (params, best))
    if list(new.items()) != list(old.items()):
        path = next((path for path in new | old if new.get(path) != old.get(path)), "")
        raise ValueError(
            f"params differs from what stopper.init was given: the leaf {path!r} has shape "
            f"{new.get(path, 'missing')} now and {old.get(path, 'missing')} then. Pass the same "
            "pytree to both."
        )
    return jax.tree.leaves(params), jax.tree.leaves(best)
