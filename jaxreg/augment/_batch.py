"""Turns a function of one image into a compiled function of an image or a sharded batch."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxreg._core import checks
from jaxreg.augment import _fusion
from jaxreg.augment._draws import Draws


def with_auto_axes(function: Callable[..., Any], out_sharding: Any) -> Callable[..., Any]:
    """The function, with any Explicit mesh axes switched to Auto while it runs.

    Explicit axes would need a sharding at every gather and iota. Auto axes infer them.
    """
    if axes := jax.tree.leaves(out_sharding)[0].mesh.explicit_axes:
        return jax.sharding.auto_axes(function, axes=axes, out_sharding=out_sharding)
    return function


def batched(*static: str) -> Callable[[Callable[..., Array]], Callable[..., Array]]:
    """Compiles `f(batch, *arguments, **options)`, and lets it take a single image too.

    The options named in `static` shape the program. The others, and the arguments, may be traced.
    """

    def decorate(function: Callable[..., Array]) -> Callable[..., Array]:
        def run(images: Array, *arguments: Any, **options: Any) -> Array:
            fixed = {name: options.pop(name) for name in static}

            def call(images: Array, arguments: Any, options: Any) -> Array:
                batch = images if images.ndim == 4 else images[None]
                result = _fusion.apart(lambda: function(batch, *arguments, **options, **fixed))
                return result if images.ndim == 4 else result[0]

            with jax.named_scope(run.__name__):
                return with_auto_axes(call, jax.typeof(images).sharding)(images, arguments, options)

        run.__name__ = function.__name__.strip("_")
        return jax.jit(run, static_argnames=static)

    return decorate


def per_image(*static: str) -> Callable[[Callable[..., Array]], Callable[..., Array]]:
    """As `batched`, for `f(image, *amounts, **options)`.

    An amount is one number or one for each image, and arrives as a wide float. A key in its place
    arrives as the image's `Draws`, and then the amounts are float32, so that the same key gives
    the same draws for every dtype.
    """

    def decorate(function: Callable[..., Array]) -> Callable[..., Array]:
        def mapped(images: Array, *amounts: Any, **options: Any) -> Array:
            leaves, structure = jax.tree.flatten(amounts)
            random = any(map(_is_key, leaves))
            dtype = np.float32 if random else checks.wide_dtype(images.dtype)

            def one(image: Array, position: Array, leaves: list[Array]) -> Array:
                values = [Draws(x, position) if _is_key(x) else x.astype(dtype) for x in leaves]
                return function(image, *structure.unflatten(values), **options)

            # Even a shared amount is mapped: shared indices would make XLA transpose the batch.
            leaves = [x if _is_key(x) else jnp.broadcast_to(x, len(images)) for x in leaves]
            axes = [None if _is_key(leaf) else 0 for leaf in leaves]
            return jax.vmap(one, (0, 0, axes))(images, positions(images), leaves)

        mapped.__name__ = function.__name__
        return batched(*static)(mapped)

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


def positions(batch: Array) -> Array:
    """The position of each example, which its `Draws` depend on."""
    return jnp.arange(len(batch), dtype=np.uint32)


def _is_key(value: Array) -> bool:
    return jnp.issubdtype(value.dtype, jax.dtypes.prng_key)
