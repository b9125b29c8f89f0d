"""The ranges of the differentiable transforms, as parameters to learn."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core import bits, checks
from jaxreg.augment import _inputs
from jaxreg.augment._jitter import color_jitter
from jaxreg.augment._photos import ValueRange
from jaxreg.augment._random_affine import random_affine
from jaxreg.augment._sample import Images, Transformed
from jaxreg.augment._sampling import Fill

# The largest limit that each operation admits.
_GEOMETRY = {
    "rotate": 180,
    "translate_x": 1,
    "translate_y": 1,
    "zoom": 10,
    "shear_x": 1.5,
    "shear_y": 1.5,
}
_COLOR = {"brightness": 1, "contrast": 1, "saturation": 1, "hue": 0.5}


class Magnitudes:
    """One `random_affine` and one `color_jitter`, whose ranges are learnable.

    An instance is the `transform(key, params, images)` of a `MetaLearner`. Each range is
    `limit * sigmoid(param)`, so no step can take it out of bounds.

    Such ranges are learned in Benton et al., [Learning Invariances in Neural
    Networks](https://arxiv.org/abs/2010.11882) (2020).

    Args:
        fill: What lies beyond the edges, as in `rotate`.
        value_range: Black and white, as in `adjust_brightness`.
        **limits: The operations to use, each with the widest range that it may learn. `rotate` is
            in degrees, `translate_x` and `translate_y` are shares of the side, and `shear_x` and
            `shear_y` are slopes. `zoom=z` draws a factor from `1 / (1 + z)` to `1 + z`.
            `brightness`, `contrast`, `saturation` and `hue` are as in `color_jitter`.

    >>> transform = Magnitudes(rotate=40, translate_x=0.25)
    >>> params = transform.init(0.5)
    >>> transform.ranges(params)["rotate"].item()
    20.0
    >>> transform(jax.random.key(0), params, jnp.ones((2, 8, 8, 1))).shape
    (2, 8, 8, 1)
    """

    def __init__(
        self, *, fill: Fill = 0, value_range: ValueRange = None, **limits: ArrayLike
    ) -> None:
        largest = _GEOMETRY | _COLOR
        if not limits:
            raise ValueError("Magnitudes needs an operation and its limit, such as rotate=30.")
        for name, limit in limits.items():
            checks.choice("An operation", name, largest)
            limits[name] = checks.number(name, limit, 0, largest[name], above=True)
        self.limits, self.fill, self.value_range = limits, fill, value_range

    def init(self, share: float = 0.25) -> dict[str, Array]:
        """Parameters that put every range at this share of its limit."""
        share = checks.probability("share", share)
        message = f"share must be in (0, 1), where it has a gradient, got {share}."
        share = _inputs.require(share, (share > 0) & (share < 1), message)
        return {name: jax.scipy.special.logit(jnp.float32(share)) for name in self.limits}

    def ranges(self, params: Mapping[str, ArrayLike]) -> dict[str, Array]:
        """What the parameters stand for, in each operation's own units."""
        if not isinstance(params, Mapping) or set(params) != set(self.limits):
            raise ValueError(
                f"params must be a dict of {', '.join(self.limits)}, as init() returns, got "
                f"{checks.show(params)}."
            )
        return {
            name: jnp.asarray(limit, np.float32) * jax.nn.sigmoid(jnp.float32(params[name]))
            for name, limit in self.limits.items()
        }

    @jax.named_scope("magnitudes")
    def __call__(self, key: Array, params: Mapping[str, ArrayLike], images: Images) -> Transformed:
        """Transforms each image by its own uniform draws within the ranges."""
        geometry_key, color_key = bits.split(checks.key(key))
        ranges = self.ranges(params)
        if ranges.keys() & _GEOMETRY:
            of = dict.fromkeys(_GEOMETRY, 0.0) | ranges
            images = random_affine(
                geometry_key,
                images,
                of["rotate"],
                max_translate=(of["translate_x"], of["translate_y"]),
                scale=(1 / (1 + of["zoom"]), 1 + of["zoom"]),
                max_shear=(of["shear_x"], of["shear_y"]),
                fill=self.fill,
            )
        if ranges.keys() & _COLOR:
            images = color_jitter(
                color_key, images, *map(ranges.get, _COLOR), value_range=self.value_range
            )
        return images
