"""The train/eval flag and the RNG stream of a Linen layer."""

from typing import Any

import flax.linen as nn
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core.checks import is_off
from jaxreg._core.sharding import AxisName


def draw(
    layer: Any, knobs: tuple, deterministic: ArrayLike | None, rng: Array | None
) -> tuple[Array | None, ArrayLike]:
    """Returns a key and the layer's `deterministic`. No key is drawn if all the knobs are off."""
    flag: Any = nn.merge_param("deterministic", layer.deterministic, deterministic)
    if rng is None and not all(is_off(knob, flag) for knob in knobs):
        rng = layer.make_rng(layer.rng_collection)
    return rng, flag


class Stochastic(nn.Module, kw_only=True):
    """The keyword-only attributes that every layer of the dropout family has."""

    deterministic: bool | Array | None = None
    rng_collection: str = "dropout"


class Elementwise(Stochastic, kw_only=True):
    """A layer that only calls a function of `jaxreg.noise`."""

    axis_name: AxisName = None

    @nn.nowrap
    def _apply(
        self, function: Any, x: Any, knob: Any, deterministic: Any, rng: Any, **options: Any
    ) -> Array:
        key, flag = draw(self, (knob,), deterministic, rng)
        return function(key, x, knob, deterministic=flag, axis_name=self.axis_name, **options)
