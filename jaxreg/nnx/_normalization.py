"""Drop-in NNX normalization layers."""

from typing import Any

from flax import nnx
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core import checks
from jaxreg.nnx._stochastic import Traceable, resolve
from jaxreg.normalization import BatchStats, batch_norm, tracked_group_norm
from jaxreg.normalization._group_norm import count_groups


def _normalize(
    layer: Any,
    function: Any,
    x: ArrayLike,
    tracked: bool,
    running: ArrayLike | None,
    **options: Any,
) -> Array:
    """Runs a normalization on the layer's variables, and stores the new statistics."""
    stats = BatchStats(layer.mean[...], layer.var[...]) if tracked else None
    running = tracked and resolve(layer, "use_running_average", running)
    scale, bias = (None if param is None else param[...] for param in (layer.scale, layer.bias))
    # BatchNorm's statistics take part in choosing the dtype, as in Flax, but are not rounded to it.
    middle = stats if stats and isinstance(layer, nnx.BatchNorm) else ()
    x, *_, scale, bias = layer.promote_dtype(
        (checks.array("x", x), *middle, scale, bias), dtype=layer.dtype
    )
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
    """`flax.nnx.BatchNorm`, with its arguments and variables, on `jaxreg.batch_norm`.

    The variance is always the stable one, and the statistics stay in float32 under any `dtype`.
    """

    def __call__(
        self,
        x: ArrayLike,
        use_running_average: ArrayLike | None = None,
        *,
        mask: ArrayLike | None = None,
    ) -> Array:
        return _normalize(self, batch_norm, x, True, use_running_average, axis=self.axis, mask=mask)


class GroupNorm(Traceable, nnx.GroupNorm):
    """`flax.nnx.GroupNorm`, with its arguments and variables, on `jaxreg.group_norm`.

    Args:
        track_stats: Keep each group's running moments, as `nnx.BatchStat`s.
        use_running_average: With `track_stats`, normalize by those moments and leave them as they
            are. `model.eval()` sets it.
        momentum: The share of the old statistics in the new.
        **flax_options: The other keywords of `flax.nnx.GroupNorm`, `rngs` among them.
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
        options = {
            "num_groups": self.num_groups,
            "reduction_axes": self.reduction_axes,
            "mask": mask,
        }
        return _normalize(
            self, tracked_group_norm, x, self.track_stats, use_running_average, **options
        )

    def set_view(self, use_running_average: bool | None = None) -> None:
        if use_running_average is not None:
            self.use_running_average = use_running_average
