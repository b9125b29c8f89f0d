"""Drop-in NNX normalization layers."""

from typing import Any

from flax import nnx
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core import checks
from jaxreg._core.groups import count_groups
from jaxreg.nnx._stochastic import Traceable, resolve
from jaxreg.normalization import BatchStats, batch_norm, tracked_group_norm


def _normalize(
    layer: Any, function: Any, x: ArrayLike, tracked: bool, running: Any, **options: Any
) -> Array:
    """Runs a normalization on the layer's variables, and stores the new statistics."""
    stats = BatchStats(layer.mean[...], layer.var[...]) if tracked else None
    running = tracked and resolve(layer, "use_running_average", running)
    scale, bias = (None if param is None else param[...] for param in (layer.scale, layer.bias))
    # BatchNorm's statistics take part in choosing the dtype, as in Flax, but are not rounded to it.
    others = stats if stats and isinstance(layer, nnx.BatchNorm) else ()
    x = checks.array("x", x)
    x, *_, scale, bias = layer.promote_dtype((x, *others, scale, bias), dtype=layer.dtype)
    y, stats = function(
        x,
        stats,
        scale,
        bias,
        use_running_average=running,
        momentum=layer.momentum,
        epsilon=layer.epsilon,
        axis_name=layer.axis_name,
        axis_index_groups=layer.axis_index_groups,
        dtype=layer.dtype,
        **options,
    )
    if tracked and checks.flag("use_running_average", running) is not True:
        layer.mean.set_value(stats.mean)
        layer.var.set_value(stats.var)
    return y


class BatchNorm(Traceable, nnx.BatchNorm):
    """Normalizes by the batch's moments: `(x - mean) / sqrt(var + epsilon) * scale + bias`.

    It replaces `flax.nnx.BatchNorm`, and has the same arguments and variables. The variance is
    always computed in a way that is stable at a large mean. The sums and the running statistics are
    in at least float32, whatever the `dtype`.

    Ioffe and Szegedy, [Batch Normalization](https://arxiv.org/abs/1502.03167), 2015.

    Args:
        num_features: The length of the feature axis.
        frozen: Always use the running statistics, whatever `use_running_average` says.
        ghost_size: In training, normalize each run of this many examples by its own moments.
        unbiased: Track the unbiased variance, as PyTorch does.
        **flax_options: The other keywords of `flax.nnx.BatchNorm`, `rngs` among them.

    >>> from flax import nnx
    >>> import jax.numpy as jnp, jaxreg
    >>> layer = jaxreg.nnx.BatchNorm(1, momentum=0.5, rngs=nnx.Rngs(0))
    >>> print(layer(jnp.array([[1.0], [3.0]])).round(2).ravel(), layer.mean[...])
    [-1.  1.] [1.]
    """

    # `freeze_batch_norm` recasts Flax's layers as this class, and they need these defaults.
    frozen: bool = False
    ghost_size: int | None = None
    unbiased: bool = False

    def __init__(
        self,
        num_features: int,
        *,
        frozen: bool = False,
        ghost_size: int | None = None,
        unbiased: bool = False,
        **flax_options: Any,
    ) -> None:
        super().__init__(num_features, **flax_options)
        self.frozen = checks.boolean("frozen", frozen)
        self.ghost_size = None if ghost_size is None else checks.integer("ghost_size", ghost_size)
        self.unbiased = checks.boolean("unbiased", unbiased)

    def __call__(
        self,
        x: ArrayLike,
        use_running_average: ArrayLike | None = None,
        *,
        mask: ArrayLike | None = None,
    ) -> Array:
        """Normalizes `x`. An element counts toward the moments only where `mask` is True."""
        options = {"axis": self.axis, "ghost_size": self.ghost_size, "unbiased": self.unbiased}
        running = self.frozen or use_running_average
        return _normalize(self, batch_norm, x, True, running, mask=mask, **options)


class GroupNorm(Traceable, nnx.GroupNorm):
    """Normalizes each group of an example's channels by that group's mean and variance.

    The output is `(x - mean) / sqrt(var + epsilon) * scale + bias`. It replaces
    `flax.nnx.GroupNorm`, and has the same arguments and variables.

    Wu and He, [Group Normalization](https://arxiv.org/abs/1803.08494), 2018.

    Args:
        num_features: The number of channels.
        num_groups: The number of groups, which must divide the number of channels.
        group_size: The number of channels in a group, to give with `num_groups=None`.
        track_stats: Keep each group's running moments, as `nnx.BatchStat`s.
        use_running_average: With `track_stats`, normalize by those moments and leave them as they
            are. `model.eval()` sets it.
        momentum: The share of the old statistics in the new.
        **flax_options: The other keywords of `flax.nnx.GroupNorm`, `rngs` among them.

    >>> from flax import nnx
    >>> import jax.numpy as jnp, jaxreg
    >>> layer = jaxreg.nnx.GroupNorm(4, num_groups=2, rngs=nnx.Rngs(0))
    >>> print(layer(jnp.array([[1.0, 3.0, 10.0, 50.0]])).round(2))
    [[-1.  1. -1.  1.]]
    """

    def __init__(
        self,
        num_features: int,
        num_groups: int | None = 32,
        group_size: int | None = None,
        *,
        track_stats: bool = False,
        use_running_average: bool | None = False,
        momentum: float = 0.99,
        **flax_options: Any,
    ) -> None:
        count_groups(checks.integer("num_features", num_features), num_groups, group_size)
        super().__init__(num_features, num_groups, group_size, **flax_options)
        self.track_stats = checks.boolean("track_stats", track_stats)
        self.use_running_average = use_running_average
        self.momentum = momentum
        if track_stats:
            self.mean, self.var = map(nnx.BatchStat, BatchStats.init(self.num_groups))

    def __call__(
        self,
        x: ArrayLike,
        use_running_average: ArrayLike | None = None,
        *,
        mask: ArrayLike | None = None,
    ) -> Array:
        """Normalizes `x`. An element counts toward the moments only where `mask` is True."""
        options = {"num_groups": self.num_groups, "reduction_axes": self.reduction_axes}
        return _normalize(
            self, tracked_group_norm, x, self.track_stats, use_running_average, mask=mask, **options
        )

    def set_view(self, use_running_average: bool | None = None) -> None:
        if use_running_average is not None:
            self.use_running_average = use_running_average
