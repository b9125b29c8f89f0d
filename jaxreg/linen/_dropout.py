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
    """Zeroes each element with probability `rate`: `x * mask / (1 - rate)`.

    It replaces `flax.linen.Dropout`, and takes the same arguments. The masks are those of
    `jaxreg.dropout`, and `rate` and `deterministic` may be traced.

    Srivastava et al., [Dropout](https://jmlr.org/papers/v15/srivastava14a.html), 2014.

    Attributes:
        rate: The probability of dropping.
        broadcast_dims: The axes along which the mask is shared.
        deterministic: Turns the noise off. Give it here or in the call.
        rng_collection: The RNG stream to draw from, unless the call is given a key as `rng`.
        classic: Scale at test time instead, as `jaxreg.classic_dropout` does.
        axis_name: As in `jaxreg.dropout`.

    >>> import jax, jax.numpy as jnp, jaxreg
    >>> layer = jaxreg.linen.Dropout(0.5, deterministic=False)
    >>> print(layer.apply({}, jnp.ones(8), rng=jax.random.key(0)))
    [2. 0. 2. 2. 0. 0. 0. 2.]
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
    """Multiplies by noise with the mean and variance of dropout's: `x * N(1, rate / (1 - rate))`.

    Srivastava et al., [Dropout](https://jmlr.org/papers/v15/srivastava14a.html), 2014, section 10.

    Attributes:
        rate: The rate of the dropout to imitate.
        deterministic: Turns the noise off. Give it here or in the call.
        rng_collection: The RNG stream to draw from, unless the call is given a key as `rng`.
        axis_name: As in `jaxreg.dropout`.

    >>> import jax, jax.numpy as jnp, jaxreg
    >>> layer = jaxreg.linen.GaussianDropout(0.2, deterministic=False)
    >>> y = layer.apply({}, jnp.ones(10_000), rng=jax.random.key(0))
    >>> print(f"{y.mean():.1f} {y.std():.1f}")
    1.0 0.5
    """

    rate: float | Array

    def __call__(
        self, x: ArrayLike, deterministic: ArrayLike | None = None, rng: Array | None = None
    ) -> Array:
        return self._apply(noise.gaussian_dropout, x, self.rate, deterministic, rng)


class GaussianNoise(Elementwise):
    """Adds noise to inputs or features: `x + stddev * N(0, 1)`.

    Bishop, [Training with Noise is Equivalent to Tikhonov
    Regularization](https://doi.org/10.1162/neco.1995.7.1.108), 1995.

    Attributes:
        stddev: The standard deviation of the noise.
        deterministic: Turns the noise off. Give it here or in the call.
        rng_collection: The RNG stream to draw from, unless the call is given a key as `rng`.
        axis_name: As in `jaxreg.dropout`.

    >>> import jax, jax.numpy as jnp, jaxreg
    >>> layer = jaxreg.linen.GaussianNoise(0.5, deterministic=False)
    >>> y = layer.apply({}, jnp.zeros(10_000), rng=jax.random.key(0))
    >>> print(f"{y.std():.1f}")
    0.5
    """

    stddev: float | Array

    def __call__(
        self, x: ArrayLike, deterministic: ArrayLike | None = None, rng: Array | None = None
    ) -> Array:
        return self._apply(noise.gaussian_noise, x, self.stddev, deterministic, rng)


class AlphaDropout(Elementwise):
    """Dropout for SELU networks, which keeps a mean of 0 and a variance of 1.

    A dropped element is set to SELU's lower limit. `jaxreg.alpha_dropout` gives the formula.

    Klambauer et al., [Self-Normalizing Neural Networks](https://arxiv.org/abs/1706.02515), 2017.

    Attributes:
        rate: The probability of dropping.
        deterministic: Turns the noise off. Give it here or in the call.
        rng_collection: The RNG stream to draw from, unless the call is given a key as `rng`.
        axis_name: As in `jaxreg.dropout`.

    >>> import jax, jax.numpy as jnp, jaxreg
    >>> layer = jaxreg.linen.AlphaDropout(0.5, deterministic=False)
    >>> y = layer.apply({}, jnp.ones(3), rng=jax.random.key(0))
    >>> print(f"{y.min():.2f} {y.max():.2f}")
    -0.78 1.67
    """

    rate: float | Array

    def __call__(
        self, x: ArrayLike, deterministic: ArrayLike | None = None, rng: Array | None = None
    ) -> Array:
        return self._apply(noise.alpha_dropout, x, self.rate, deterministic, rng)


class SpatialDropout(Elementwise):
    """Drops whole channels of `[batch, *spatial, channels]`: `x * mask / (1 - rate)`.

    Tompson et al., [Efficient Object Localization](https://arxiv.org/abs/1411.4280), 2015.

    Attributes:
        rate: The probability of dropping a channel of an example.
        deterministic: Turns the noise off. Give it here or in the call.
        rng_collection: The RNG stream to draw from, unless the call is given a key as `rng`.
        axis_name: As in `jaxreg.dropout`.

    >>> import jax, jax.numpy as jnp, jaxreg
    >>> layer = jaxreg.linen.SpatialDropout(0.5, deterministic=False)
    >>> print(layer.apply({}, jnp.ones((1, 2, 8)), rng=jax.random.key(0))[0])
    [[2. 0. 2. 2. 0. 0. 0. 2.]
     [2. 0. 2. 2. 0. 0. 0. 2.]]
    """

    rate: float | Array

    def __call__(
        self, x: ArrayLike, deterministic: ArrayLike | None = None, rng: Array | None = None
    ) -> Array:
        return self._apply(noise.spatial_dropout, x, self.rate, deterministic, rng)


class VariationalDropout(Elementwise):
    """Drops the same features at every step of a sequence: `x * mask / (1 - rate)`.

    Call it on whole sequences. For the state inside a recurrent layer, use `VariationalRNN`.

    Gal and Ghahramani, [A Theoretically Grounded Application of Dropout in Recurrent Neural
    Networks](https://arxiv.org/abs/1512.05287), 2016.

    Attributes:
        rate: The probability of dropping.
        time_axis: The axis along which the mask is shared.
        deterministic: Turns the noise off. Give it here or in the call.
        rng_collection: The RNG stream to draw from, unless the call is given a key as `rng`.
        axis_name: As in `jaxreg.dropout`.

    >>> import jax, jax.numpy as jnp, jaxreg
    >>> layer = jaxreg.linen.VariationalDropout(0.5, deterministic=False)
    >>> print(layer.apply({}, jnp.ones((1, 2, 8)), rng=jax.random.key(0))[0])
    [[2. 0. 2. 2. 0. 0. 0. 2.]
     [2. 0. 2. 2. 0. 0. 0. 2.]]
    """

    rate: float | Array
    time_axis: int = 1

    def __call__(
        self, x: ArrayLike, deterministic: ArrayLike | None = None, rng: Array | None = None
    ) -> Array:
        options = {"time_axis": self.time_axis}
        return self._apply(noise.variational_dropout, x, self.rate, deterministic, rng, **options)


class DropBlock(Elementwise):
    """Zeroes whole blocks of `[batch, *spatial, channels]`, and divides the rest by `1 - rate`.

    Ghiasi et al., [DropBlock](https://arxiv.org/abs/1810.12890), 2018.

    Attributes:
        rate: The share of units to drop.
        block_size: A block's side, or one for each spatial axis. It is clamped to the map.
        shared_channels: Drop the same blocks in all of an example's channels, as timm does.
        deterministic: Turns the noise off. Give it here or in the call.
        rng_collection: The RNG stream to draw from, unless the call is given a key as `rng`.
        axis_name: As in `jaxreg.dropout`.

    >>> import jax, jax.numpy as jnp, jaxreg
    >>> layer = jaxreg.linen.DropBlock(0.2, block_size=3, deterministic=False)
    >>> y = layer.apply({}, jnp.ones((1, 12, 1)), rng=jax.random.key(0))
    >>> print(y.ravel())
    [1.25 0.   0.   0.   1.25 1.25 1.25 1.25 1.25 0.   0.   0.  ]
    """

    rate: float | Array
    block_size: int | Sequence[int] = 7
    shared_channels: bool = False

    def __call__(
        self, x: ArrayLike, deterministic: ArrayLike | None = None, rng: Array | None = None
    ) -> Array:
        options = {"block_size": self.block_size, "shared_channels": self.shared_channels}
        return self._apply(noise.drop_block, x, self.rate, deterministic, rng, **options)


class NEFTune(Elementwise):
    """Adds uniform noise to token embeddings: `x + U(-1, 1) * alpha / sqrt(length * features)`.

    The call takes a `mask` that is True at real tokens, as `jaxreg.neftune` does.

    Jain et al., [NEFTune](https://arxiv.org/abs/2310.05914), 2023.

    Attributes:
        alpha: The size of the noise. The paper uses 5, 10 and 15.
        deterministic: Turns the noise off. Give it here or in the call.
        rng_collection: The RNG stream to draw from, unless the call is given a key as `rng`.
        axis_name: As in `jaxreg.dropout`.

    >>> import jax, jax.numpy as jnp, jaxreg
    >>> layer = jaxreg.linen.NEFTune(5.0, deterministic=False)
    >>> y = layer.apply({}, jnp.zeros((8, 25, 100)), rng=jax.random.key(0))
    >>> print(f"{abs(y).max():.2f}")
    0.10
    """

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
