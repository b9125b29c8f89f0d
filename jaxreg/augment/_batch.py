"""Turns a function of one example into a compiled function of images, clips or a sharded batch."""

import dataclasses
import functools
import math
from collections.abc import Callable, Hashable
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxreg._core import checks, cpu, dtypes, sharding
from jaxreg._core.sharding import AxisName
from jaxreg.augment import _sample
from jaxreg.augment._draws import EACH, Draws
from jaxreg.augment._sample import Sample

Decorator: TypeAlias = Callable[[Callable[..., Any]], Callable[..., Any]]


def batched(*static: str) -> Decorator:
    """Compiles `f(batch, *amounts, **options)`, which maps a `Sample` with one leading axis.

    An amount is one number or one for each example. It arrives as a wide float for each image, and
    if it is NaN, that example is poisoned. A key arrives as `Draws` with a position for each image,
    and then the amounts are float32, so that a key gives the same draws for every dtype. The frames
    of a clip share all of these. The options named in `static` shape the program.
    """

    def decorate(function: Callable[..., Sample]) -> Callable[..., Any]:
        def run(
            sample: Sample, amounts: Any, valid: Any, axis_name: AxisName = None, **options: Any
        ) -> Sample:
            fixed = {name: options.pop(name) for name in static if name in options}
            leading = sample.images.shape[:-3]

            def reshaped(sample: Sample, old: int, new: tuple[int, ...]) -> Sample:
                return jax.tree.map(lambda x: x.reshape(*new, *x.shape[old:]), sample)

            def call(sample: Sample, amounts: Any, valid: Any, options: Any) -> Sample:
                amounts = _for_each_image(amounts, sample, axis_name)
                batch = reshaped(sample, len(leading), (math.prod(leading),))
                result = reshaped(function(batch, *amounts, **options, **fixed), 1, leading)
                for flags in valid:
                    result = _sample.poison(result, flags)
                return result

            layout = laid_out(sample, fixed.get("size"))
            with jax.named_scope(run.__name__):
                staged = sharding.inferred(cpu.staged(call), layout)
                return staged(sample, amounts, valid, options)

        run.__name__ = function.__name__.strip("_")
        compiled = jax.jit(run, static_argnames=(*static, "axis_name"))

        def transform(sample: Sample, *amounts: Any, **options: Any) -> Any:
            # What is known has been checked already, and so costs nothing here.
            valid = [x == x for x in jax.tree.leaves(amounts) if _is_doubtful(x)]
            if (sampling := options.get("sampling")) and sampling.valid is not None:
                valid.append(sampling.valid)
                options["sampling"] = dataclasses.replace(sampling, valid=None)
            return _sample.as_given(compiled(sample, amounts, valid, **options))

        return transform

    return decorate


def per_example(*static: str) -> Decorator:
    """As `batched`, for a function of one example, whose amounts are scalars."""

    def decorate(function: Callable[..., Sample]) -> Callable[..., Any]:
        @functools.wraps(function)
        def mapped(batch: Sample, *amounts: Any, **options: Any) -> Sample:
            axes = [EACH if isinstance(amount, Draws) else 0 for amount in amounts]
            return jax.vmap(functools.partial(function, **options), (0, *axes))(batch, *amounts)

        return batched(*static)(mapped)

    return decorate


def on_images(function: Callable[..., Array]) -> Callable[..., Sample]:
    """A function of images, as one of a `Sample` that leaves the other fields alone."""

    @functools.wraps(function)
    def changed(sample: Sample, *amounts: Any, **options: Any) -> Sample:
        return sample.replace(images=function(sample.images, *amounts, **options))

    return changed


def laid_out(sample: Sample, size: tuple[int, int] | None = None) -> Sample:
    """Each field's sharding after a transform. A new size might not divide among the devices."""
    images, leading = sample.images, sample.images.ndim - 3
    spec = sharding.spec(images)
    spec = spec if size in (None, images.shape[-3:-1]) else spec[:leading]
    result = jax.tree.map(lambda _: sharding.laid_out(images, *spec[:leading]), sample)
    masks = result.masks and sharding.laid_out(images, *spec[: leading + 2])
    return result.replace(images=sharding.laid_out(images, *spec), masks=masks)


def _for_each_image(amounts: Any, sample: Sample, axis_name: AxisName) -> Any:
    leading = sample.images.shape[:-3] or (1,)
    random = any(map(_is_key, jax.tree.leaves(amounts)))
    dtype = np.float32 if random else dtypes.wide(sample.images.dtype)

    def each(values: Array) -> Array:
        # Even a shared amount is mapped: shared indices would make XLA transpose the batch.
        return jnp.broadcast_to(jnp.expand_dims(values, range(values.ndim, len(leading))), leading)

    def expand(leaf: Array) -> Any:
        if not _is_key(leaf):
            return each(leaf.astype(dtype)).ravel()
        axes = batch_axes(leaf, sample, axis_name)
        return Draws(leaf, each(positions(leading[0], axes)).ravel())

    return jax.tree.map(expand, amounts)


def batch_axes(key: Array, batch: Any, axis_name: AxisName = None) -> tuple[Hashable, ...]:
    """The mesh axes that split the batch: those named, then those that its type shows."""
    if isinstance(axis_name, jax.P) and any(tuple(axis_name)[1:]):
        raise ValueError(
            f"axis_name={axis_name} splits each example, but augmentation needs it whole. Shard "
            "only the batch."
        )
    sharding.axis_size(axis_name)  # It explains a name that is not an axis.
    return *sharding.names(axis_name), *sharding.unnamed(key, batch, axis_name)


def positions(count: int, axes: tuple[Hashable, ...]) -> Array:
    """The positions of this shard's examples in the whole batch, which their `Draws` depend on."""
    within = jnp.arange(count, dtype=np.uint32)
    return within + lax.axis_index(axes).astype(np.uint32) * count if axes else within


def _is_key(value: Array) -> bool:
    return jnp.issubdtype(value.dtype, jax.dtypes.prng_key)


def _is_doubtful(value: Any) -> bool:
    return checks.is_traced(value) and not _is_key(value)
