"""How channels divide into groups, for group normalization and its layers."""

from jax import Array

from jaxreg._core import checks


def channels_of(x: Array) -> int:
    """The length of the last axis, which must hold at least one channel."""
    checks.require_shape(x.ndim and x.shape[-1], "x must be [batch, ..., channels]", x)
    return x.shape[-1]


def count_groups(channels: int, num_groups: int | None, group_size: int | None = None) -> int:
    """The number of groups, from whichever of `num_groups` and `group_size` is given."""
    if (num_groups is None) == (group_size is None):
        raise ValueError(
            f"Either num_groups or group_size must be given, got {num_groups} and {group_size}. "
            "To use group_size, pass num_groups=None."
        )
    name, given = ("num_groups", num_groups) if group_size is None else ("group_size", group_size)
    given = checks.integer(name, given)
    if channels % given:
        raise ValueError(
            f"{name}={given} does not divide the {channels} channels on the last axis of x. "
            "Choose a divisor, and keep the channels last."
        )
    return given if group_size is None else channels // given
