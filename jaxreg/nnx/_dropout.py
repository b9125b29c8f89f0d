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
    """Zeroes each element with probability `rate`: `x * mask / (1 - rate)`.

    It replaces `flax.nnx.Dropout`, and takes the same arguments. The masks are those of
    `jaxreg.dropout`, and `rate` and `deterministic` may be traced.

    Srivastava et al., [Dropout](https://jmlr.org/papers/v15/srivastava14a.html), 2014.

    Args:
        rate: The probability of dropping.
        broadcast_dims: The axes along which the mask is shared.
        deterministic: Turns the noise off. `model.eval()` sets it, and a call can override it.
        rng_collection: The name of the RNG stream to draw from.
        classic: Scale at test time instead, as `jaxreg.classic_dropout` does.
        axis_name: As in `jaxreg.dropout`.
        rngs: The source of the masks. Give it here or in the call, which also takes a key.

    >>> from flax import nnx
    >>> import jax.numpy as jnp, jaxreg
    >>> layer = jaxreg.nnx.Dropout(0.5, rngs=nnx.Rngs(0))
    >>> print(layer(jnp.ones(8)))
    [2. 2. 2. 0. 0. 0. 0. 0.]
    >>> layer.eval()
    >>> print(layer(jnp.ones(8)))
    [1. 1. 1. 1. 1. 1. 1. 1.]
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
        options = {"deterministic": deterministic, "rng_collection": rng_collection, "rngs": rngs}
        super().__init__(rate, broadcast_dims=broadcast_dims, **options)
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
    """Multiplies by noise with the mean and variance of dropout's: `x * N(1, rate / (1 - rate))`.

    Srivastava et al., [Dropout](https://jmlr.org/papers/v15/srivastava14a.html), 2014, section 10.

    Args:
        rate: The rate of the dropout to imitate.
        **options: `deterministic`, `rng_collection`, `axis_name` and `rngs`, as in `Dropout`.

    >>> import jax, jax.numpy as jnp, jaxreg
    >>> layer = jaxreg.nnx.GaussianDropout(0.2)
    >>> y = layer(jnp.ones(10_000), rngs=jax.random.key(0))
    >>> print(f"{y.mean():.1f} {y.std():.1f}")
    1.0 0.5
    """

    def _bind(self) -> tuple[Any, ArrayLike, dict[str, Any]]:
        return noise.gaussian_dropout, self.rate, {}


class GaussianNoise(_Elementwise):
    """Adds noise to inputs or features: `x + stddev * N(0, 1)`.

    Bishop, [Training with Noise is Equivalent to Tikhonov
    Regularization](https://doi.org/10.1162/neco.1995.7.1.108), 1995.

    Args:
        stddev: The standard deviation of the noise.
        **options: `deterministic`, `rng_collection`, `axis_name` and `rngs`, as in `Dropout`.

    >>> import jax, jax.numpy as jnp, jaxreg
    >>> layer = jaxreg.nnx.GaussianNoise(0.5)
    >>> y = layer(jnp.zeros(10_000), rngs=jax.random.key(0))
    >>> print(f"{y.std():.1f}")
    0.5
    """

    def __init__(self, stddev: float | Array, **options: Unpack[Options]) -> None:
        Stochastic.__init__(self, **options)
        self.stddev = stddev

    def _bind(self) -> tuple[Any, ArrayLike, dict[str, Any]]:
        return noise.gaussian_noise, self.stddev, {}


class AlphaDropout(_Elementwise):
    """Dropout for SELU networks, which keeps a mean of 0 and a variance of 1.

    A dropped element is set to SELU's lower limit. `jaxreg.alpha_dropout` gives the formula.

    Klambauer et al., [Self-Normalizing Neural Networks](https://arxiv.org/abs/1706.02515), 2017.

    Args:
        rate: The probability of dropping.
        **options: `deterministic`, `rng_collection`, `axis_name` and `rngs`, as in `Dropout`.

    >>> import jax, jax.numpy as jnp, jaxreg
    >>> layer = jaxreg.nnx.AlphaDropout(0.5)
    >>> y = layer(jnp.ones(3), rngs=jax.random.key(0))
    >>> print(f"{y.min():.2f} {y.max():.2f}")
    -0.78 1.67
    """

    def _bind(self) -> tuple[Any, ArrayLike, dict[str, Any]]:
        return noise.alpha_dropout, self.rate, {}


class SpatialDropout(_Elementwise):
    """Drops whole channels of `[batch, *spatial, channels]`: `x * mask / (1 - rate)`.

    Tompson et al., [Efficient Object Localization](https://arxiv.org/abs/1411.4280), 2015.

    Args:
        rate: The probability of dropping a channel of an example.
        **options: `deterministic`, `rng_collection`, `axis_name` and `rngs`, as in `Dropout`.

    >>> import jax, jax.numpy as jnp, jaxreg
    >>> print(jaxreg.nnx.SpatialDropout(0.5)(jnp.ones((1, 2, 8)), rngs=jax.random.key(0))[0])
    [[2. 0. 2. 2. 0. 0. 0. 2.]
     [2. 0. 2. 2. 0. 0. 0. 2.]]
    """

    def _bind(self) -> tuple[Any, ArrayLike, dict[str, Any]]:
        return noise.spatial_dropout, self.rate, {}


class VariationalDropout(_Elementwise):
    """Drops the same features at every step of a sequence: `x * mask / (1 - rate)`.

    Call it on whole sequences. For the state inside a recurrent layer, use `VariationalRNN`.

    Gal and Ghahramani, [A Theoretically Grounded Application of Dropout in Recurrent Neural
    Networks](https://arxiv.org/abs/1512.05287), 2016.

    Args:
        rate: The probability of dropping.
        time_axis: The axis along which the mask is shared.
        **options: `deterministic`, `rng_collection`, `axis_name` and `rngs`, as in `Dropout`.

    >>> import jax, jax.numpy as jnp, jaxreg
    >>> print(jaxreg.nnx.VariationalDropout(0.5)(jnp.ones((1, 2, 8)), rngs=jax.random.key(0))[0])
    [[2. 0. 2. 2. 0. 0. 0. 2.]
     [2. 0. 2. 2. 0. 0. 0. 2.]]
    """

    def __init__(self, rate: float | Array, time_axis: int = 1, **options: Unpack[Options]) -> None:
        super().__init__(rate, **options)
        self.time_axis = time_axis

    def _bind(self) -> tuple[Any, ArrayLike, dict[str, Any]]:
        return noise.variational_dropout, self.rate, {"time_axis": self.time_axis}


class DropBlock(_Elementwise):
    """Zeroes whole blocks of `[batch, *spatial, channels]`, and divides the rest by `1 - rate`.

    Ghiasi et al., [DropBlock](https://arxiv.org/abs/1810.12890), 2018.

    Args:
        rate: The share of units to drop.
        block_size: A block's side, or one for each spatial axis. It is clamped to the map.
        shared_channels: Drop the same blocks in all of an example's channels, as timm does.
        **options: `deterministic`, `rng_collection`, `axis_name` and `rngs`, as in `Dropout`.

    >>> import jax, jax.numpy as jnp, jaxreg
    >>> layer = jaxreg.nnx.DropBlock(0.2, block_size=3)
    >>> y = layer(jnp.ones((1, 12, 1)), rngs=jax.random.key(0))
    >>> print(y.ravel())
    [1.25 0.   0.   0.   1.25 1.25 1.25 1.25 1.25 0.   0.   0.  ]
    """

    # The default is the class's, since `mc_dropout` counts an instance's attributes in its seeds.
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
    """Adds uniform noise to token embeddings: `x + U(-1, 1) * alpha / sqrt(length * features)`.

    The call takes a `mask` that is True at real tokens, as `jaxreg.neftune` does.

    Jain et al., [NEFTune](https://arxiv.org/abs/2310.05914), 2023.

    Args:
        alpha: The size of the noise. The paper uses 5, 10 and 15.
        **options: `deterministic`, `rng_collection`, `axis_name` and `rngs`, as in `Dropout`.

    >>> import jax, jax.numpy as jnp, jaxreg
    >>> layer = jaxreg.nnx.NEFTune(5.0)
    >>> y = layer(jnp.zeros((8, 25, 100)), rngs=jax.random.key(0))
    >>> print(f"{abs(y).max():.2f}")
    0.10
    """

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
