"""A model's output layer, applied to one chunk of tokens at a time."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core import checks, cpu, dtypes, sharding
from jaxreg.losses import _logits
from jaxreg.losses._chunked import Layout, Plan
from jaxreg.losses._softmax import Classes, masked

# From this many tokens on, the chunks keep within an eighth of the memory of float32 logits.
_MANY_TOKENS = 16_000


class Tokens(NamedTuple):
    """What each token has besides its hidden state, as `[..., 1]`. Padding has weight 0."""

    labels: Array
    weights: Array


class Head(NamedTuple):
    """What follows the product with each kernel."""

    biases: tuple[Array | None, ...]
    where: Array | None
    soft_cap: Array | None
    temperature: Array | None

    def apply(
        self, plan: Plan, products: list[Array], tokens: Tokens
    ) -> tuple[list[Array], Classes]:
        """The logits from each `hidden @ kernel`, and their classes."""

        def per_class(x: Array) -> Array:
            return jnp.expand_dims(x, range(tokens.labels.ndim - 1))

        def finish(logits: Array, bias: Array | None) -> Array:
            if bias is not None:
                logits = dtypes.widen(logits) + dtypes.real(per_class(bias), logits.dtype)
            if self.soft_cap is not None:
                logits = self.soft_cap * jnp.tanh(dtypes.widen(logits) / self.soft_cap)
            return logits if self.temperature is None else dtypes.widen(logits) / self.temperature

        where = None if self.where is None else per_class(self.where)
        classes = Classes(products[0].shape[-1], where, tokens.weights != 0, plan.shards)
        return list(map(finish, products, self.biases)), classes


class Inputs(NamedTuple):
    """The arrays of one model, or of a model and its reference."""

    hidden: tuple[Array, ...]
    kernels: tuple[Array, ...]
    tokens: Tokens
    head: Head


def checked(
    layers: dict[str, tuple[Any, Any, Any]],
    labels: ArrayLike,
    *,
    weights: Any,
    ignore_index: int | None,
    where: ArrayLike | None,
    soft_cap: ArrayLike | None,
    temperature: ArrayLike = 1.0,
    wide_logits: bool,
    chunk_size: int | None,
    class_axis_name: Any,
) -> tuple[Plan, Inputs]:
    """Checks the arguments. `layers` maps a prefix for messages to `(hidden, kernel, bias)`."""
    hidden, kernels, biases = zip(*(_layer(name, *layers[name]) for name in layers), strict=True)
    rows, size = hidden[0].shape[:-1], kernels[0].shape[1]
    if (hidden[-1].shape[:-1], kernels[-1].shape[1]) != (rows, size):
        raise ValueError(
            f"reference must have the tokens of hidden, {rows}, and the {size} classes of kernel, "
            f"got shapes {hidden[-1].shape} and {kernels[-1].shape}."
        )
    if (given := checks.array("labels", labels)).shape != rows:
        raise ValueError(
            f"labels has shape {given.shape}, but hidden of shape {hidden[0].shape} needs class "
            f"indices of shape {rows}."
        )
    shards = sharding.names(class_axis_name)
    unexplained = set(sharding.varying(kernels)) - set(sharding.varying(given))
    if class_axis_name is None and unexplained:
        raise ValueError(
            f"kernel varies over the mesh axes {sorted(unexplained, key=str)} and labels do not. "
            "If they split the classes, name them in class_axis_name. If each shard has a whole "
            "kernel, pass class_axis_name=()."
        )

    dtype, counts, valid = dtypes.wide(kernels[0].dtype), None, True
    if weights is not None:
        weights = checks.broadcastable("weights", weights, rows)
        weights = weights.astype(dtype) if weights.dtype == bool else weights
        weights = jnp.asarray(checks.number("weights", weights, 0, scalar=False), dtype)[..., None]
        counts = weights != 0
    try:
        classes = size * sharding.axis_size(class_axis_name)
    except ValueError as error:
        raise ValueError(f"class_{error}") from error
    labels, counts = _logits.hard_labels(labels, rows, classes, ignore_index, counts)
    if where is not None:
        where, valid = checks.mask("where", where, (size,))
        where = jnp.broadcast_to(where, (size,))
    weights = jnp.ones((), dtype) if weights is None else weights
    weights = checks.poison(masked(counts, jnp.broadcast_to(weights, labels.shape)), valid)

    def positive(name: str, value: Any) -> Array:
        return dtypes.real(checks.number(name, value, 0, above=True), dtype)

    soft_cap = None if soft_cap is None else positive("soft_cap", soft_cap)
    is_plain, temperature = checks.is_exactly(temperature, 1), positive("temperature", temperature)
    chunk_size = None if chunk_size is None else checks.integer("chunk_size", chunk_size)
    head = Head(biases, where, soft_cap, None if is_plain else temperature)
    plan = Plan(shards, chunk_size, checks.boolean("wide_logits", wide_logits))
    return plan, Inputs(hidden, kernels, Tokens(labels, weights), head)


def _layer(prefix: str, hidden: Any, kernel: Any, bias: Any) -> tuple[Array, Array, Array | None]:
    hidden, kernel = (
        checks.floats(f"{prefix}hidden", hidden),
        checks.floats(f"{prefix}kernel", kernel),
    )
    if kernel.ndim != 2 or hidden.shape[-1:] != kernel.shape[:1] or kernel.shape[1] == 0:
        raise ValueError(
            f"{prefix}hidden must be [..., features] and {prefix}kernel [features, classes], got "
            f"shapes {hidden.shape} and {kernel.shape}. For tied embeddings, pass embedding.T."
        )
    if bias is not None:
        bias = checks.floats(
            f"{prefix}bias", _logits.per_class(f"{prefix}bias", bias, kernel.shape[1])
        )
    with jax.numpy_dtype_promotion("standard"):
        dtype = jnp.promote_types(hidden.dtype, kernel.dtype)
    return hidden.astype(dtype), kernel.astype(dtype), bias


def in_chunks(loop: Callable[[Layout, Inputs], Any], plan: Plan, inputs: Inputs) -> Any:
    """`loop(layout, inputs)`, with the chunks planned and the classes aligned."""
    meshes = [jax.typeof(x).sharding.mesh for x in jax.tree.leaves(inputs)]
    devices = max(math.prod(mesh.shape[axis] for axis in mesh.auto_axes) for mesh in meshes)
    shape, kernel = inputs.tokens.labels.shape[:-1], inputs.kernels[0]
    narrow = kernel.dtype.itemsize < 4 and not plan.wide_logits
    count = _count(math.prod(shape), plan.chunk_size, devices, narrow)
    run, size = functools.partial(loop, Layout.of(shape, devices, count)), kernel.shape[1]
    # The features of padding may be NaN, which would reach the kernel's gradient.
    counts = inputs.tokens.weights != 0
    inputs = inputs._replace(hidden=tuple(masked(counts, hidden) for hidden in inputs.hidden))

    def aligned(inputs: Inputs) -> Any:
        def pad(x: Array) -> Array:
            return jnp.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, -size % 128)])

        head = inputs.head
        where = jnp.ones(size, bool) if head.where is None else head.where
        kernels, biases, where = jax.tree.map(pad, (inputs.kernels, head.biases, where))
        return run(inputs._replace(kernels=kernels, head=head._replace(biases=biases, where=where)))

    # An accelerator would pad an odd number of classes anew in each chunk. A kernel that may be
    # split between devices is left as it is.
    is_odd = isinstance(size, int) and size > 1024 and size % 8 != 0
    if is_odd and not plan.shards and math.gcd(size, devices) == 1:
        return cpu.unless_on_cpu(aligned, run, inputs)
    return run(inputs)


def _count(tokens: int, chunk_size: int | None, devices: int, narrow: bool) -> int:
    """The number of chunks. Each reads the kernel and its gradient, so fewer are faster."""
    share = 16 if narrow else 32
    if not isinstance(tokens, int):
        return share
    if chunk_size is None and narrow and tokens < _MANY_TOKENS:
        chunk_size = 2048
    elif chunk_size is None:
        chunk_size = min(max(-(-tokens // share), 512), 2048 * devices)
    return max(1, -(-tokens // chunk_size))
