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
    layer: Any, function: Any, x: Array, features: tuple, tracked: tuple | None, **options: Any
) -> Array:
    """Makes Flax's variables, in Flax's order, and runs a normalization on them.

    `features` is the shape of the parameters, and `tracked` that of the statistics, if any.
    """

    def statistic(name: str, fill: Any) -> Any:
        return layer.variable("batch_stats", name, fill, tracked, jnp.float32)

    def parameter(name: str, init: Any, used: bool) -> Array | None:
        return layer.param(name, init, features, layer.param_dtype) if used else None

    held = () if tracked is None else (statistic("mean", jnp.zeros), statistic("var", jnp.ones))
    scale = parameter("scale", layer.scale_init, layer.use_scale)
    bias = parameter("bias", layer.bias_init, layer.use_bias)
    y, stats = function(
        x,
        BatchStats(*(variable.value for variable in held)) if held else None,
        scale,
        bias,
        momentum=layer.momentum,
        epsilon=layer.epsilon,
        # `init` usually runs outside the map that binds the axis.
        axis_name=None if layer.is_initializing() else layer.axis_name,
        axis_index_groups=layer.axis_index_groups,
        dtype=canonicalize_dtype(x, scale, bias, dtype=layer.dtype),
        **options,
    )
    evaluating = checks.flag("use_running_average", options["use_running_average"]) is True
    if held and not evaluating and not layer.is_initializing():
        held[0].value, held[1].value = stats
    return y


def _running(layer: Any, given: ArrayLike | None) -> Any:
    return nn.merge_param("use_running_average", layer.use_running_average, given)


class BatchNorm(nn.BatchNorm):
    """Normalizes by the batch's moments: `(x - mean) / sqrt(var + epsilon) * scale + bias`.

    It replaces `flax.linen.BatchNorm`, and has the same arguments and variables. The variance is
    always computed in a way that is stable at a large mean. The sums and the running statistics are
    in at least float32, whatever the `dtype`.

    Ioffe and Szegedy, [Batch Normalization](https://arxiv.org/abs/1502.03167), 2015.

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
        """Normalizes `x`. An element counts toward the moments only where `mask` is True."""
        x = checks.array("x", x)
        features = tuple(x.shape[axis] for axis in checks.axes("axis", self.axis, x.ndim))
        size = None if self.ghost_size is None else checks.integer("ghost_size", self.ghost_size)
        if size and self.is_initializing() and x.shape[0] % size != 0:
            size = None  # `init` often gets a single example.
        running = checks.boolean("frozen", self.frozen) or _running(self, use_running_average)
        options = {"axis": self.axis, "ghost_size": size, "unbiased": self.unbiased, "mask": mask}
        return _normalize(
            self, batch_norm, x, features, features, use_running_average=running, **options
        )


class GroupNorm(nn.GroupNorm):
    """Normalizes each group of an example's channels by that group's mean and variance.

    The output is `(x - mean) / sqrt(var + epsilon) * scale + bias`. It replaces
    `flax.linen.GroupNorm`, and has the same arguments and variables.

    Wu and He, [Group Normalization](https://arxiv.org/abs/1803.08494), 2018.

    Attributes:
        num_groups: The number of groups, which must divide the number of channels.
        group_size: The number of channels in a group, to give with `num_groups=None`.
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
        """Normalizes `x`. An element counts toward the moments only where `mask` is True."""
        x = checks.array("x", x)
        groups = count_groups(channels_of(x), self.num_groups, self.group_size)
        tracked = (groups,) if checks.boolean("track_stats", self.track_stats) else None
        options = {"num_groups": groups, "reduction_axes": self.reduction_axes, "mask": mask}
        options["use_running_average"] = self.track_stats and _running(self, use_running_average)
        return _normalize(self, tracked_group_norm, x, x.shape[-1:], tracked, **options)
