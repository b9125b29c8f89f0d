"""Dropout of weights: to zero in DropConnect, and to their pretrained values in Mixout."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
from jax import Array
from jax.typing import ArrayLike

from jaxreg import select as selectors
from jaxreg._core import checks, dtypes, leaves
from jaxreg._core.leaves import Leaf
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
    """Applies dropout to weights in place of activations: `w * mask / (1 - rate)`.

    Call it inside the loss, and run the model on the result. The whole batch shares the mask, as in
    Merity et al.'s [weight-dropped LSTM](https://arxiv.org/abs/1708.02182). To give each example a
    mask of its own, `vmap` over keys.

    Wan et al., [Regularization of Neural Networks using
    DropConnect](https://proceedings.mlr.press/v28/wan13.html), 2013.

    Args:
        key: A PRNG key. It may be None if `deterministic` is True.
        params: A pytree, or one array.
        rate: The probability of dropping.
        select: The leaves to drop from; see `jaxreg.select`.
        deterministic: Return the parameters as they are.

    Returns:
        A pytree like `params`.

    >>> import jax, jax.numpy as jnp, jaxreg
    >>> params = {"kernel": jnp.ones((1, 8)), "bias": jnp.ones(8)}
    >>> dropped = jaxreg.drop_connect(jax.random.key(0), params, 0.5)
    >>> print(dropped["kernel"], dropped["bias"])
    [[2. 0. 0. 2. 0. 2. 0. 2.]] [1. 1. 1. 1. 1. 1. 1. 1.]
    """
    rate = checks.probability("rate", rate)

    def drop(key: Array, leaf: Leaf) -> Array:
        return dropout(key, leaf.value, rate)

    return _map_selected(drop, key, params, rate, select, deterministic)


@jax.named_scope("mixout")
def mixout(
    key: Array | None,
    params: Params,
    reference: Any,
    rate: ArrayLike,
    *,
    select: Any = selectors.weights,
    broadcast_dims: Sequence[int] = (),
    deterministic: ArrayLike = False,
) -> Params:
    """Drops what fine-tuning has changed: `reference + dropout(params - reference, rate)`.

    Call it inside the loss, and run the model on the result. The weights keep their expectation,
    and are pulled toward the reference as dropout pulls them toward 0.

    Lee et al., [Mixout: Effective Regularization to Finetune Large-scale Pretrained Language
    Models](https://arxiv.org/abs/1909.11299), 2020.

    Args:
        key: A PRNG key. It may be None if `deterministic` is True.
        params: A pytree, or one array.
        reference: The pretrained parameters, under the same paths. Only the selected leaves
            are needed.
        rate: The probability of using the pretrained weight.
        select: The leaves to mix; see `jaxreg.select`. Leave out a new head.
        broadcast_dims: The axes of each leaf along which the mask is shared. For Flax's dense
            kernels, `(-1,)` mixes all the weights that leave a neuron together.
        deterministic: Return the parameters as they are.

    Returns:
        A pytree like `params`.

    >>> import jax, jax.numpy as jnp, jaxreg
    >>> tuned, pretrained = {"kernel": jnp.full((1, 8), 4.0)}, {"kernel": jnp.full((1, 8), 3.0)}
    >>> print(jaxreg.mixout(jax.random.key(0), tuned, pretrained, 0.5)["kernel"])
    [[5. 5. 3. 3. 3. 5. 3. 3.]]
    """
    rate = checks.probability("rate", rate)
    partners = {leaf.path: leaf for leaf in leaves.flatten(reference)}

    def mix(key: Array, leaf: Leaf) -> Array:
        partner = partners.get(leaf.path)
        if partner is None or partner.shape != leaf.shape or not partner.is_float:
            raise ValueError(
                f"reference has no floats of shape {leaf.shape} at {leaf.path!r}, got "
                f"{checks.show(partner and partner.value)}. Pass the pretrained parameters in the "
                "layout of params, and leave new layers out with `select`."
            )
        w = checks.floats("params", leaf.value, complex_ok=True)
        start = dtypes.cast(leaves.read(partner.value), dtypes.wide(w.dtype))
        change = dropout(key, dtypes.widen(w) - start, rate, broadcast_dims=broadcast_dims)
        return (start + change).astype(w.dtype)

    return _map_selected(mix, key, params, rate, select, deterministic)


def _map_selected(
    noise: Callable[[Array, Leaf], Array],
    key: Array | None,
    params: Params,
    rate: ArrayLike,
    select: Any,
    deterministic: ArrayLike,
) -> Params:
    """Applies `noise` to each selected leaf, with a key that comes from its place in the tree."""
    found, picks = leaves.flatten(params), jax.tree.leaves(selectors.mask(select, params))
    chosen = {index: leaves.read(found[index].value) for index, pick in enumerate(picks) if pick}

    def training(key: Array) -> dict[int, Array]:
        return {
            index: noise(jax.random.fold_in(key, index), found[index]._replace(value=value))
            for index, value in chosen.items()
        }

    noisy = switch(key, rate, deterministic, chosen, training)
    return jax.tree.structure(params).unflatten(noisy.get(i, x.value) for i, x in enumerate(found))
