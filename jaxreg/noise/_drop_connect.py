"""DropConnect."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import jax
from jax import Array
from jax.typing import ArrayLike

from jaxreg import select as selectors
from jaxreg._core import checks
from jaxreg.noise._common import switch
from jaxreg.noise._dropout import dropout

Params = TypeVar("Params")


@jax.named_scope("drop_connect")
def drop_connect(
    key: Array | None,
    params: Params,
    rate: ArrayLike,
    *,
    select: Any = selectors.weights,
    deterministic: ArrayLike = False,
) -> Params:
    """Drops each selected weight with probability `rate`, and divides the others by `1 - rate`.

    The whole batch shares the mask, as in Merity et al.'s weight-dropped LSTM (2017). Wan et al.,
    "Regularization of Neural Networks using DropConnect", 2013, draw one for each example: `vmap`
    over keys for that.

    Args:
        key: A PRNG key. It may be None if `deterministic` is True.
        params: A pytree, or one array.
        rate: The probability of dropping.
        select: The leaves to drop from; see `jaxreg.select`.
        deterministic: Return the parameters as they are.

    >>> import jax, jax.numpy as jnp, jaxreg
    >>> params = {"kernel": jnp.ones((8, 8)), "bias": jnp.ones(2)}
    >>> dropped = jaxreg.drop_connect(jax.random.key(0), params, 0.5)
    >>> print(jnp.unique(dropped["kernel"]), dropped["bias"])
    [0. 2.] [1. 1.]
    """
    checks.probability("rate", rate)
    leaves, structure = jax.tree.flatten(params)
    picks = jax.tree.leaves(selectors.mask(select, params))
    chosen = {index: leaves[index] for index, pick in enumerate(picks) if pick}

    def training(key: Array) -> dict[int, Array]:
        return {i: dropout(jax.random.fold_in(key, i), leaf, rate) for i, leaf in chosen.items()}

    dropped = switch(key, rate, deterministic, chosen, training)
    return jax.tree.unflatten(structure, [dropped.get(i, leaf) for i, leaf in enumerate(leaves)])


def refuse_cell(layer: Any) -> None:
    """Refuses to wrap a recurrent cell, whose mask would be drawn anew at every step."""
    checks.instance("layer", layer, Callable, "a Flax module")
    if hasattr(layer, "initialize_carry"):
        raise TypeError(
            f"layer={type(layer).__name__} is a recurrent cell, which would get a new mask at each "
            "step. Wrap the RNN around it: DropConnect(RNN(cell), rate)."
        )


def forwarded(layer_call: Callable, **flags: Any) -> dict[str, Any]:
    """Those of a wrapper's keywords that were given, and that the layer inside takes too."""
    names = inspect.signature(layer_call).parameters
    return {name: value for name, value in flags.items() if value is not None and name in names}
