"""NNX layers for the noise that needs no variables."""

from collections.abc import Sequence
from typing import Any, Unpack

from flax import nnx
from jax import Array
from jax.typing import ArrayLike

from jaxreg import noise
from jaxreg._core.sharding import AxisName
from jaxreg._layers.dropout import layer_dropout, needs_key
from jaxreg.nnx._stochastic import Options, Source, Stochastic, Traceable, draw


class Dropout(Traceable, nnx.Dropout):
    """`flax.nnx.Dropout` on jaxreg's masks. `rate` and `deterministic` may be traced.

    Args:
        classic: Scale at test time instead, as `jaxreg.classic_dropout` does.
        axis_name: As in `jaxreg.dropout`.
    """

    def __init__(
        self,
        rate: float,
        *,
        broadcast_dims: Sequence[int] = (),
        deterministic: bool | None = False,
        rng_collection: str = "dropout",
        classic: bool = False,
        axis_name: AxisName = None,
        rngs: Source = None,
    ) -> None:
        super().__init__(
            rate,
            broadcast_dims=broadcast_dims,
            deterministic=deterministic,
            rng_collection=rng_collection,
            rngs=rngs,
        )
        self.classic = classic
        self.axis_name = axis_name

    def __call__(
        self,
        inputs: ArrayLike,
        *,
        deterministic: ArrayLike | None = None,
        rngs: Source | Array = None,
    ) -> Array:
        key, flag = draw(self, needs_key(self.rate), deterministic, rngs, self.rngs)
        return layer_dropout(self, key, inputs, flag)


class _Elementwise(Stochastic):
    """A layer that only calls the function of `jaxreg.noise` that `_bind` names."""

    def __init__(self, rate: float | Array, **options: Unpack[Options]) -> None:
        super().__init__(**options)
        self.rate = rate

    def _bind(self) -> tuple[Any, ArrayLike, dict[str, Any]]:
        """The function, its main knob and its keywords."""
        raise NotImplementedError

    def __call__(
        self, x: ArrayLike, *, deterministic: ArrayLike | None = None, rngs: Source | Array = None
    ) -> Array:
        function, knob, options = self._bind()
        key, flag = draw(self, (knob,), deterministic, rngs, self.rngs)
        return function(key, x, knob, deterministic=flag, axis_name=self.axis_name, **options)


class GaussianDropout(_Elementwise):
    """`jaxreg.gaussian_dropout` as a layer."""

    def _bind(self) -> tuple[Any, ArrayLike, dict[str, Any]]:
        return noise.gaussian_dropout, self.rate, {}


class GaussianNoise(_Elementwise):
    """`jaxreg.gaussian_noise` as a layer."""

    def __init__(self, stddev: float | Array, **options: Unpack[Options]) -> None:
        Stochastic.__init__(self, **options)
        self.stddev = stddev

    def _bind(self) -> tuple[Any, ArrayLike, dict[str, Any]]:
        return noise.gaussian_noise, self.stddev, {}


class AlphaDropout(_Elementwise):
    """`jaxreg.alpha_dropout` as a layer."""

    def _bind(self) -> tuple[Any, ArrayLike, dict[str, Any]]:
        return noise.alpha_dropout, self.rate, {}


class SpatialDropout(_Elementwise):
    """`jaxreg.spatial_dropout` as a layer."""

    def _bind(self) -> tuple[Any, ArrayLike, dict[str, Any]]:
        return noise.spatial_dropout, self.rate, {}


class VariationalDropout(_Elementwise):
    """`jaxreg.variational_dropout` as a layer."""

    def __init__(self, rate: float | Array, time_axis: int = 1, **options: Unpack[Options]) -> None:
        super().__init__(rate, **options)
        self.time_axis = time_axis

    def _bind(self) -> tuple[Any, ArrayLike, dict[str, Any]]:
        return noise.variational_dropout, self.rate, {"time_axis": self.time_axis}


class DropBlock(_Elementwise):
    """`jaxreg.drop_block` as a layer."""

    # `mc_dropout` seeds a model by the order of its attributes, so an unused option adds none.
    shared_channels: bool = False

    def __init__(
        self,
        rate: float | Array,
        block_size: int | Sequence[int] = 7,
        *,
        shared_channels: bool = False,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(rate, **options)
        self.block_size = tuple(block_size) if isinstance(block_size, Sequence) else block_size
        if shared_channels is not False:
            self.shared_channels = shared_channels

    def _bind(self) -> tuple[Any, ArrayLike, dict[str, Any]]:
        options = {"block_size": self.block_size, "shared_channels": self.shared_channels}
        return noise.drop_block, self.rate, options


class NEFTune(Stochastic):
    """`jaxreg.neftune` as a layer."""

    def __init__(self, alpha: float | Array, **options: Unpack[Options]) -> None:
        super().__init__(**options)
        self.alpha = alpha

    def __call__(
        self,
        x: ArrayLike,
        *,
        mask: ArrayLike | None = None,
        deterministic: ArrayLike | None = None,
        rngs: Source | Array = None,
    ) -> Array:
        key, flag = draw(self, (self.alpha,), deterministic, rngs, self.rngs)
        return noise.neftune(
            key, x, self.alpha, mask=mask, deterministic=flag, axis_name=self.axis_name
        )
