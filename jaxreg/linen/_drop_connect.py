"""DropConnect around any Linen layer."""

from typing import Any

import flax.linen as nn
import jax
from jax import Array
from jax.typing import ArrayLike

from jaxreg import select as selectors
from jaxreg._core import checks
from jaxreg._core.sharding import AxisName
from jaxreg._layers.drop_connect import drop_weights, forwarded, refuse_cell
from jaxreg.linen._stochastic import Stochastic, draw


class DropConnect(Stochastic):
    """Calls a layer with dropout on its weights: `w * mask / (1 - rate)`.

    The layer's variables keep their paths, so its checkpoints load. Around an `RNN` this gives the
    weight-dropped LSTM, with one mask for the whole sequence.

    Wan et al., [Regularization of Neural Networks using
    DropConnect](https://proceedings.mlr.press/v28/wan13.html), 2013.

    Attributes:
        layer: Any module. It gets the call's arguments, and `deterministic` if it takes that.
        rate: The probability of dropping a weight.
        select: The leaves to drop from, by their paths within the layer; see `jaxreg.select`.
        deterministic: Turns the noise off. Give it here or in the call.
        rng_collection: The RNG stream to draw from, unless the call is given a key as `rng`.
        axis_name: Under `shard_map`, the axes whose shards of the inputs share one mask, as a batch
            on one device does. By default each shard draws its own.

    >>> import flax.linen as nn, jax, jax.numpy as jnp, jaxreg
    >>> layer = jaxreg.linen.DropConnect(nn.Dense(8, use_bias=False), 0.5, deterministic=False)
    >>> variables = {"params": {"kernel": jnp.ones((1, 8))}}
    >>> print(layer.apply(variables, jnp.ones(1), rng=jax.random.key(0)))
    [2. 2. 0. 0. 0. 2. 0. 0.]
    """

    layer: nn.Module
    rate: float | Array
    select: Any = selectors.weights
    axis_name: AxisName = None

    def setup(self) -> None:
        refuse_cell(self.layer)
        checks.probability("rate", self.rate)
        selectors.as_selector(self.select)
        nn.share_scope(self, self.layer)

    def __call__(
        self,
        *args: Any,
        deterministic: ArrayLike | None = None,
        rng: Array | None = None,
        **kwargs: Any,
    ) -> Any:
        key, flag = draw(self, (self.rate,), deterministic, rng)
        kwargs |= forwarded(self.layer.__call__, deterministic=deterministic)
        if self.is_initializing():
            return self.layer(*args, **kwargs)

        # Modules that the layer was handed, such as an RNN's cell, may keep their variables outside
        # it. Flax presents those trees one by one, so collect them first, and select among all.
        trees = []
        visit = nn.map_variables(lambda _: None, "params", lambda tree: trees.append(tree) or tree)
        visit(self.layer)
        params = [tree["params"] for tree in trees if jax.tree.leaves(tree)]
        single = len(params) == 1
        dropped = drop_weights(self, key, params[0] if single else params, (args, kwargs), flag)
        remaining = iter([dropped] if single else dropped)

        def replace(tree: Any) -> Any:
            return {"params": next(remaining)} if jax.tree.leaves(tree) else tree

        return nn.map_variables(lambda layer: layer(*args, **kwargs), "params", replace)(self.layer)
