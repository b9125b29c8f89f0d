"""Drop-in Linen normalization layers."""

from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from flax.linen.dtypes import canonicalize_dtype
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core import checks
from jaxreg._core.groups import channels_of, count_groups
from jaxreg.normalization import BatchStats, batch_norm, tracked_group_norm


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
        variables = [
            layer.variable("batch_stats", name, fill, tracked, jnp.float32)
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

    The variance is always the stable one. Sums and running statistics are in at least float32.

    Attributes:
        frozen: Always use the running statistics, whatever `use_running_average` says.
        ghost_size: In training, normalize each run of this many examples by its own moments.
        unbiased: Track the unbiased variance, as PyTorch does.

    >>> import jax, jax.numpy as jnp, jaxreg
    >>> layer, x = jaxreg.linen.BatchNorm(momentum=0.5), jnp.array([[1.0], [3.0]])
    >>> variables = layer.init(jax.random.key(0), x, use_running_average=False)
    >>> y, new = layer.apply(variables, x, use_running_average=False, mutable="batch_stats")
    >>> print(y.round(2).ravel(), new["batch_stats"]["mean"])
    [-1.  1.] [1.]
    """

    frozen: bool = False
    ghost_size: int | None = None
    unbiased: bool = False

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
        ghost_size = (
            None if self.ghost_size is None else checks.integer("ghost_size", self.ghost_size)
        )
        if ghost_size and self.is_initializing() and x.shape[0] % ghost_size != 0:
            # `init` often gets a single example.
            ghost_size = None
        return _normalize(
            self,
            batch_norm,
            x,
            features,
            features,
            use_running_average=checks.boolean("frozen", self.frozen)
            or nn.merge_param("use_running_average", self.use_running_average, use_running_average),
            axis=self.axis,
            ghost_size=ghost_size,
            unbiased=self.unbiased,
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

    >>> import jax, jax.numpy as jnp, jaxreg
    >>> x = jnp.array([[1.0, 3.0, 10.0, 50.0]])
    >>> print(jaxreg.linen.GroupNorm(2).init_with_output(jax.random.key(0), x)[0].round(2))
    [[-1.  1. -1.  1.]]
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
