"""Drop-in Linen normalization layers."""

from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from flax.linen.dtypes import canonicalize_dtype
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core import checks
from jaxreg.normalization import BatchStats, batch_norm, tracked_group_norm
from jaxreg.normalization._group_norm import channels_of, count_groups


def _normalize(
    layer: Any,
    function: Any,
    x: Array,
    features: tuple[int, ...],
    tracked: tuple[int, ...] | None,
    **options: Any,
) -> Array:
    """Makes Flax's variables, in Flax's order, and runs a normalization on them."""
    stats, variables = None, []
    if tracked is not None:
        dtype = jnp.float32 if layer.force_float32_reductions else layer.param_dtype
        variables = [
            layer.variable("batch_stats", name, fill, tracked, dtype)
            for name, fill in (("mean", jnp.zeros), ("var", jnp.ones))
        ]
        stats = BatchStats(*(variable.value for variable in variables))
    scale = (
        layer.param("scale", layer.scale_init, features, layer.param_dtype)
        if layer.use_scale
        else None
    )
    bias = (
        layer.param("bias", layer.bias_init, features, layer.param_dtype)
        if layer.use_bias
        else None
    )
    y, stats = function(
        x,
        stats,
        scale,
        bias,
        momentum=layer.momentum,
        epsilon=layer.epsilon,
        axis_index_groups=layer.axis_index_groups,
        dtype=canonicalize_dtype(x, scale, bias, dtype=layer.dtype),
        **options,
    )
    evaluating = checks.flag("use_running_average", options["use_running_average"]) is True
    if not evaluating and not layer.is_initializing():
        for variable, value in zip(variables, stats or (), strict=True):
            variable.value = value
    return y


class BatchNorm(nn.BatchNorm):
    """`flax.linen.BatchNorm`, with its arguments and variables, on `jaxreg.batch_norm`.

    The variance is always the stable one, and reductions are always in at least float32.
    """

    @nn.compact
    def __call__(
        self,
        x: ArrayLike,
        use_running_average: ArrayLike | None = None,
        *,
        mask: ArrayLike | None = None,
    ) -> Array:
        x = checks.array("x", x)
        features = tuple(x.shape[axis] for axis in checks.axes("axis", self.axis, x.ndim))
        return _normalize(
            self,
            batch_norm,
            x,
            features,
            features,
            use_running_average=nn.merge_param(
                "use_running_average", self.use_running_average, use_running_average
            ),
            axis=self.axis,
            mask=mask,
            # `init` usually runs outside the map that binds the axis.
            axis_name=None if self.is_initializing() else self.axis_name,
        )


class GroupNorm(nn.GroupNorm):
    """`flax.linen.GroupNorm`, with its arguments and variables, on `jaxreg.group_norm`.

    Attributes:
        track_stats: Keep each group's running moments in `batch_stats`.
        use_running_average: With `track_stats`, normalize by those moments and leave them as they
            are. Give it here or in the call.
        momentum: The share of the old statistics in the new.
    """

    track_stats: bool = False
    use_running_average: bool | Array | None = None
    momentum: float = 0.99

    @nn.compact
    def __call__(
        self,
        x: ArrayLike,
        use_running_average: ArrayLike | None = None,
        *,
        mask: ArrayLike | None = None,
    ) -> Array:
        x = checks.array("x", x)
        groups = count_groups(channels_of(x), self.num_groups, self.group_size)
        return _normalize(
            self,
            tracked_group_norm,
            x,
            x.shape[-1:],
            (groups,) if checks.boolean("track_stats", self.track_stats) else None,
            use_running_average=self.track_stats
            and nn.merge_param(
                "use_running_average", self.use_running_average, use_running_average
            ),
            num_groups=groups,
            mask=mask,
            reduction_axes=self.reduction_axes,
            axis_name=None if self.is_initializing() else self.axis_name,
        )
