"""Turns a function of one image into a compiled function of an image or a sharded batch."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import PartitionSpec

from jaxreg._core import cpu, dtypes
from jaxreg._core.sharding import AxisName, axis_size, inferred
from jaxreg.augment._draws import Draws


def batched(*static: str) -> Callable[[Callable[..., Array]], Callable[..., Array]]:
    """Compiles `f(batch, *arguments, **options)`, and lets it take a single image too.

    The options named in `static` shape the program. The others, and the arguments, may be traced.
    """

    def decorate(function: Callable[..., Array]) -> Callable[..., Array]:
        def run(images: Array, *arguments: Any, **options: Any) -> Array:
            fixed = {name: options.pop(name) for name in static if name in options}

            def call(images: Array, arguments: Any, options: Any) -> Array:
                batch = images if images.ndim == 4 else images[None]
                result = cpu.apart(lambda: function(batch, *arguments, **options, **fixed))
                return result if images.ndim == 4 else result[0]

            with jax.named_scope(run.__name__):
                return inferred(call, jax.typeof(images).sharding)(images, arguments, options)

        run.__name__ = function.__name__.strip("_")
        return jax.jit(run, static_argnames=static)

    return decorate


def per_image(*static: str) -> Callable[[Callable[..., Array]], Callable[..., Array]]:
    """As `batched`, for `f(image, *amounts, **options)`.

    An amount is one number or one for each image, and arrives as a wide float. A key in its place
    arrives as the image's `Draws`, and then the amounts are float32, so that the same key gives
    the same draws for every dtype. The option `axis_name` goes to `positions`.
    """

    def decorate(function: Callable[..., Array]) -> Callable[..., Array]:
        def mapped(
            images: Array, *amounts: Any, axis_name: AxisName = None, **options: Any
        ) -> Array:
            leaves, structure = jax.tree.flatten(amounts)
            random = any(map(_is_key, leaves))
            dtype = np.float32 if random else dtypes.wide(images.dtype)

            def one(image: Array, position: Array, leaves: list[Array]) -> Array:
                values = [Draws(x, position) if _is_key(x) else x.astype(dtype) for x in leaves]
                return function(image, *structure.unflatten(values), **options)

            # Even a shared amount is mapped: shared indices would make XLA transpose the batch.
            leaves = [x if _is_key(x) else jnp.broadcast_to(x, len(images)) for x in leaves]
            axes = [None if _is_key(leaf) else 0 for leaf in leaves]
            return jax.vmap(one, (0, 0, axes))(images, positions(images, axis_name), leaves)

        mapped.__name__ = function.__name__
        return batched(*static, "axis_name")(mapped)

    return decorate


def one_by_one(function: Callable[[Any, Callable[..., Array]], Array], batch: Any) -> Array:
    """Maps `function(example, switch)` over the batch: in a loop if there is one CPU device.

    A loop keeps the image in the cache, and its `switch` runs only the chosen branch. An
    accelerator needs the whole batch at once, and so runs every branch. So do several devices:
    the batch may be sharded in a way that is not visible here, and a loop would gather it.
    """
    together = jax.vmap(lambda example: function(example, _select))
    if jax.device_count() > 1:
        return together(batch)
    looped = functools.partial(lax.map, lambda example: function(example, lax.switch))
    return lax.platform_dependent(batch, cpu=looped, default=together)


def _select(index: Array, branches: Sequence[Callable[..., Array]], *operands: Any) -> Array:
    """What `vmap` makes of `lax.switch`, except that this also works under `shard_map`."""
    result = branches[0](*operands)
    for number, branch in enumerate(branches[1:], 1):
        result = jnp.where(index == number, branch(*operands), result)
    return result


def _batch_axes(axis_name: AxisName) -> Any:
    if not isinstance(axis_name, PartitionSpec):
        return axis_name
    first, *others = tuple(axis_name) or (None,)
    if any(others):
        raise ValueError(
            f"axis_name={axis_name} splits each example, but augmentation needs it whole. Shard "
            "only the batch."
        )
    return first


def positions(batch: Array, axis_name: AxisName) -> Array:
    """The position of each example in the whole batch, which its `Draws` depend on."""
    axes, within = _batch_axes(axis_name), jnp.arange(len(batch), dtype=np.uint32)
    if axis_size(axes) == 1:
        return within
    return within + lax.axis_index(axes).astype(np.uint32) * np.uint32(len(batch))


def previous(batch: Array, axis_name: AxisName) -> Array:
    """For each example, the one before it in the whole batch, which wraps round."""
    axes = _batch_axes(axis_name)
    if (shards := axis_size(axes)) == 1:
        return jnp.roll(batch, 1, 0)
    handed_on = lax.ppermute(batch[-1:], axes, [(i, (i + 1) % shards) for i in range(shards)])
    return jnp.concatenate([handed_on, batch[:-1]])


def _is_key(value: Array) -> bool:
    return jnp.issubdtype(value.dtype, jax.dtypes.prng_key)
