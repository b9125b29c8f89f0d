"""What every transformation that takes a penalty checks and keeps."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import optax

from jaxreg import select
from jaxreg._core import checks, leaves
from jaxreg.penalties import Penalty


def check_penalty(penalty: Any) -> None:
    if not isinstance(penalty, Penalty):
        raise TypeError(
            f"penalty must be a Penalty, got {checks.show(penalty)}. Write, for example, "
            "jaxreg.l2(1e-4)."
        )


def check_params(params: Any) -> None:
    if params is None:
        raise ValueError("params is None. Pass the parameters: tx.update(grads, state, params).")


def references(penalty: Penalty, params: Any) -> tuple[Any, ...]:
    """For each `tie`, its reference laid out like `params`.

    In the optimizer's state it is an argument of the compiled step, not a constant within it.
    """
    found, trees = leaves.flatten(params), []
    for term in penalty.terms:
        if term.kind == "tie":
            # `optax.tree_map_params` calls `init` with a placeholder that has no leaves.
            picks = jax.tree.leaves(select.mask(term.select, params)) if found else []
            copies = [
                jnp.array(term.partner(leaf)) if pick else optax.MaskedNode()
                for leaf, pick in zip(found, picks, strict=True)
            ]
            trees.append(jax.tree.unflatten(jax.tree.structure(params), copies))
    return tuple(trees)


def current(penalty: Penalty, step: Any, references: tuple[Any, ...]) -> Penalty:
    """The penalty at this step, reading its references from the state."""
    trees = iter(references)
    return Penalty(
        dataclasses.replace(term, reference=dict(leaves.flatten(next(trees))))
        if term.kind == "tie"
        else term
        for term in penalty.at(step).terms
    )
