"""Linen layers for the noise that needs no variables."""

from collections.abc import Sequence

import flax.linen as nn
from jax import Array
from jax.typing import ArrayLike

from jaxreg import noise
from jaxreg._core.sharding import AxisName
from jaxreg._layers.dropout import layer_dropout, needs_key
from jaxreg.linen._stochastic import Elementwise, draw


class Dropout(nn.Dropout):
    """`flax.linen.Dropout` on jaxreg's masks. `rate` and `deterministic` may be traced.

    Attributes:
        classic: Scale at test time instead, as `jaxreg.classic_dropout` does.
        axis_name: As in `jaxreg.dropout`.
    """

    classic: bool = False
    axis_name: AxisName = None

    @nn.compact
    def __call__(
        self, inputs: ArrayLike, deterministic: ArrayLike | None = None, rng: Array | None = None
    ) -> Array:
        key, flag = draw(self, needs_key(self.rate), deterministic, rng)
        return layer_dropout(self, key, inputs, flag)


class GaussianDropout(Elementwise):
    """`jaxreg.gaussian_dropout` as a layer."""

    rate: float | Array

    def __call__(
        self, x: ArrayLike, deterministic: ArrayLike | None = None, rng: Array | None = None
    ) -> Array:
        return self._apply(noise.gaussian_dropout, x, self.rate, deterministic, rng)


class GaussianNoise(Elementwise):
    """`jaxreg.gaussian_noise` as a layer."""

    stddev: float | Array

    def __call__(
        self, x: ArrayLike, deterministic: ArrayLike | None = None, rng: Array | None = None
    ) -> Array:
        return self._apply(noise.gaussian_noise, x, self.stddev, deterministic, rng)


class AlphaDropout(Elementwise):
    """`jaxreg.alpha_dropout` as a layer."""

    rate: float | Array

    def __call__(
        self, x: ArrayLike, deterministic: ArrayLike | None = None, rng: Array | None = None
    ) -> Array:
        return self._apply(noise.alpha_dropout, x, self.rate, deterministic, rng)


class SpatialDropout(Elementwise):
    """`jaxreg.spatial_dropout` as a layer."""

    rate: float | Array

    def __call__(
        self, x: ArrayLike, deterministic: ArrayLike | None = None, rng: Array | None = None
    ) -> Array:
        return self._apply(noise.spatial_dropout, x, self.rate, deterministic, rng)


class VariationalDropout(Elementwise):
    """`jaxreg.variational_dropout` as a layer."""

    rate: float | Array
    time_axis: int = 1

    def __call__(
        self, x: ArrayLike, deterministic: ArrayLike | None = None, rng: Array | None = None
    ) -> Array:
        return self._apply(
            noise.variational_dropout, x, self.rate, deterministic, rng, time_axis=self.time_axis
        )


class DropBlock(Elementwise):
    """`jaxreg.drop_block` as a layer."""

    rate: float | Array
    block_size: int | Sequence[int] = 7
    shared_channels: bool = False

    def __call__(
        self, x: ArrayLike, deterministic: ArrayLike | None = None, rng: Array | None = None
    ) -> Array:
        return self._apply(
            noise.drop_block,
            x,
            self.rate,
            deterministic,
            rng,
            block_size=self.block_size,
            shared_channels=self.shared_channels,
        )


class NEFTune(Elementwise):
    """`jaxreg.neftune` as a layer."""

    alpha: float | Array

    def __call__(
        self,
        x: ArrayLike,
        deterministic: ArrayLike | None = None,
        rng: Array | None = None,
        *,
        mask: ArrayLike | None = None,
    ) -> Array:
        return self._apply(noise.neftune, x, self.alpha, deterministic, rng, mask=mask)
