"""What the transformations check and keep."""

from typing import Any

import jax
import optax

from jaxreg._core import checks, leaves
from jaxreg.penalties import Penalty


def check_penalty(penalty: Any) -> None:
    """Refuses anything but a `Penalty`."""
    fix = "Write, for example, jaxreg.l2(1e-4)."
    checks.require_type(isinstance(penalty, Penalty), "penalty must be a Penalty", penalty, fix)


def references(penalty: Penalty, params: Any) -> tuple[Any, ...]:
    """The reference of each `tie`, for the state."""
    if isinstance(params, optax.LookaheadParams):
        raise ValueError(
            "params holds the fast and slow weights of optax.lookahead. Put the penalty inside it: "
            "optax.lookahead(optax.chain(optim.add_penalty(penalty), optimizer), ...)."
        )
    if not jax.tree.leaves(params):  # `optax.tree_map_params` passes an empty placeholder.
        return tuple(params for term in penalty.terms if term.kind == "tie")
    references = penalty.references(params, optax.MaskedNode())
    return jax.tree.map(_unbox_if_empty, references, is_leaf=leaves.is_variable)


def _unbox_if_empty(node: Any) -> Any:
    """Drops an NNX variable with `ref=True` around a blank, as it can hold only an array."""
    is_ref = leaves.is_variable(node) and node.get_metadata().get("ref")
    return optax.MaskedNode() if is_ref and not jax.tree.leaves(node) else node


def columns(params: Any, *trees: Any) -> list[list[Any]]:
    """What each tree holds at the leaves of `params`. Equinox has None for a frozen gradient."""
    if params is None:
        raise ValueError("params is None. Pass the parameters: tx.update(grads, state, params).")
    return [jax.tree.structure(params).flatten_up_to(tree) for tree in trees]
