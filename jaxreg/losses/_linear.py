"""Losses over a large vocabulary, from the last hidden state: the logits are never held whole."""

import functools
from collections.abc import Hashable, Sequence
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxreg._core import checks, sharding
from jaxreg.losses import _head, _logits
from jaxreg.losses._chunked import Layout, Plan, mapped, summed
from jaxreg.losses._head import Head, Inputs, Tokens
from jaxreg.losses._objective import Knobs, label_factor, objective
from jaxreg.losses._softmax import statistics


@jax.named_scope("linear_cross_entropy")
def linear_cross_entropy(
    hidden: ArrayLike,
    kernel: ArrayLike,
    labels: ArrayLike,
    smoothing: ArrayLike = 0.0,
    *,
    bias: ArrayLike | None = None,
    z_loss: ArrayLike = 0.0,
    entropy_bonus: ArrayLike = 0.0,
    soft_cap: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    ignore_index: int | None = None,
    where: ArrayLike | None = None,
    reduction: Literal["mean", "sum"] = "mean",
    wide_logits: bool = False,
    chunk_size: int | None = None,
    axis_name: sharding.AxisName = None,
    class_axis_name: Hashable | None = None,
) -> Array:
    """The mean cross-entropy of the logits `hidden @ kernel + bias`, made a chunk at a time.

    The loss of a token is `smoothed_cross_entropy(logits, labels, smoothing, z_loss=z_loss)`, less
    `entropy_bonus * entropy(logits)`. The gradient is made along with the value, so it takes no
    more matrix products than with whole logits.

    Wijmans et al., [Cut Your Losses](https://arxiv.org/abs/2411.09009) (2025), show how much of a
    language model's memory the logits take.

    Args:
        hidden: `[..., features]`.
        kernel: `[features, classes]`. For tied embeddings, pass `embedding.T`.
        labels: Integers of shape `[...]`. One out of range is an error, or gives NaN if traced.
        smoothing: The probability that is moved off the label and shared among all classes.
        bias: `[classes]`.
        z_loss: The strength of the penalty `logsumexp(logits)**2`.
        entropy_bonus: The strength of the reward for the prediction's entropy.
        soft_cap: If given, the logits become `soft_cap * tanh(logits / soft_cap)`.
        weights: Each token's weight, or a mask. It broadcasts to `labels`. A token of weight 0 is
            padding: its features and its label may be anything, and it has no gradient.
        ignore_index: A label that marks padding.
        where: `[classes]`, True for the classes that exist, if the vocabulary is padded.
        reduction: "mean" divides by the sum of the weights. "sum" does not, which serves gradient
            accumulation.
        wide_logits: Whether to keep the logits of 16-bit inputs in float32. By default they are
            rounded as `hidden @ kernel` rounds them. All sums are in float32 either way.
        chunk_size: About how many tokens to take at once, over all devices.
        axis_name: In `shard_map`, the axes that split the tokens, for the mean over all shards.
        class_axis_name: In `shard_map`, the axes that split the classes of `kernel`, `bias` and
            `where`. The labels count over the whole vocabulary.

    Returns:
        One number, in at least float32. It is 0 if every token is padding.

    >>> import jax.numpy as jnp, jaxreg
    >>> hidden, kernel, labels = jnp.ones((3, 2)), jnp.zeros((2, 10)), jnp.array([4, 7, -100])
    >>> print(f"{jaxreg.linear_cross_entropy(hidden, kernel, labels, ignore_index=-100):.4f}")
    2.3026
    """
    knobs = Knobs.checked(smoothing, z_loss, entropy_bonus)
    checks.choice("reduction", reduction, ("mean", "sum"))
    sharding.axis_size(axis_name)
    plan, inputs = _head.checked(
        {"": (hidden, kernel, bias)},
        labels,
        weights=weights,
        ignore_index=ignore_index,
        where=where,
        soft_cap=soft_cap,
        wide_logits=wide_logits,
        chunk_size=chunk_size,
        class_axis_name=class_axis_name,
    )
    scalar = sharding.laid_out(inputs.hidden[0])
    total = sharding.inferred(functools.partial(_total, plan), scalar)(inputs, knobs)
    total, weight = lax.psum((total, inputs.tokens.weights.sum()), sharding.names(axis_name))
    return total / jnp.where(weight == 0, 1, weight) if reduction == "mean" else total


@functools.partial(jax.jit, static_argnums=0)
def _total(plan: Plan, inputs: Inputs, knobs: Knobs) -> Array:
    def of_chunk(product: Array, tokens: Tokens, shared: tuple[Head, Knobs]) -> Array:
        (logits,), classes = shared[0].apply(plan, [product], tokens)
        return (tokens.weights * objective(logits, tokens.labels, classes, shared[1])).sum()

    def loop(layout: Layout, inputs: Inputs) -> Array:
        (hidden,), (kernel,), tokens, head = inputs
        return summed(of_chunk, plan, layout, (hidden, tokens), (kernel, (head, knobs)))

    return _head.in_chunks(loop, plan, inputs)


class TokenStatistics(NamedTuple):
    """One value for each token, in at least float32, with `p = softmax(logits)`. Padding has 0.

    Attributes:
        log_prob: `log(p[label])`.
        entropy: `-sum(p * log(p))`.
        log_normalizer: `logsumexp(logits)`.
        kl: `sum(p * log(p / q))`, where `q` is the reference's prediction; None without one.
    """

    log_prob: Array
    entropy: Array
    log_normalizer: Array
    kl: Array | None


@jax.named_scope("token_statistics")
def token_statistics(
    hidden: ArrayLike,
    kernel: ArrayLike,
    labels: ArrayLike,
    *,
    reference: Sequence[ArrayLike] | None = None,
    temperature: ArrayLike = 1.0,
    bias: ArrayLike | None = None,
    soft_cap: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    ignore_index: int | None = None,
    where: ArrayLike | None = None,
    wide_logits: bool = True,
    chunk_size: int | None = None,
    class_axis_name: Hashable | None = None,
) -> TokenStatistics:
    """Each token's log-probability, entropy and divergence, with the logits made a chunk at a time.

    These are the parts of a policy-gradient, preference or distillation loss. All are
    differentiable, and the backward pass makes each chunk's logits again.

    The divergence is the penalty of Ziegler et al., [Fine-Tuning Language Models from Human
    Preferences](https://arxiv.org/abs/1909.08593) (2019).

    Args:
        hidden: `[..., features]`.
        kernel: `[features, classes]`. For tied embeddings, pass `embedding.T`.
        labels: Integers of shape `[...]`. One out of range is an error, or gives NaN if traced.
        reference: Another model's `(hidden, kernel)` or `(hidden, kernel, bias)`, for the same
            tokens and classes. The gradient reaches it too.
        temperature: Divides the logits of both models, after the soft cap.
        bias: `[classes]`.
        soft_cap: If given, the logits of both models become `soft_cap * tanh(logits / soft_cap)`.
        weights: Multiplies each token's values. A token of weight 0 is padding.
        ignore_index: A label that marks padding.
        where: `[classes]`, True for the classes that exist.
        wide_logits: Whether to keep the logits of 16-bit inputs in float32.
        chunk_size: About how many tokens to take at once, over all devices.
        class_axis_name: In `shard_map`, the axes that split the classes.

    Returns:
        A `TokenStatistics` of arrays with the shape of `labels`.

    >>> import jax.numpy as jnp, jaxreg
    >>> hidden, kernel = jnp.ones((2, 3)), jnp.zeros((3, 4))
    >>> found = jaxreg.token_statistics(hidden, kernel, [0, 3], reference=(hidden, kernel))
    >>> print(found.log_prob.round(2), found.entropy.round(2), found.kl)
    [-1.39 -1.39] [1.39 1.39] [0. 0.]
    """
    layers = {"": (hidden, kernel, bias)}
    if reference is not None:
        if not isinstance(reference, tuple | list) or len(reference) not in (2, 3):
            raise TypeError(
                "reference must be (hidden, kernel) or (hidden, kernel, bias), got "
                f"{checks.show(reference)}. For whole logits, use kl_divergence."
            )
        layers["reference "] = (*reference, None)[:3]  # pyright: ignore[reportArgumentType]
    plan, inputs = _head.checked(
        layers,
        labels,
        weights=weights,
        ignore_index=ignore_index,
        where=where,
        soft_cap=soft_cap,
        temperature=temperature,
        wide_logits=wide_logits,
        chunk_size=chunk_size,
        class_axis_name=class_axis_name,
    )
    return _logits.by_rows(functools.partial(_statistics, plan), inputs.hidden[0], inputs)


@functools.partial(jax.jit, static_argnums=0)
def _statistics(plan: Plan, inputs: Inputs) -> TokenStatistics:
    def of_chunk(products: list[Array], tokens: Tokens, head: Head) -> TokenStatistics:
        (logits, *reference), classes = head.apply(plan, products, tokens)
        found = statistics(logits, classes, (tokens.labels,), reference[0] if reference else None)
        log_prob = -found.cross_entropies[0] * label_factor(
            classes, tokens.labels, tokens.weights.dtype
        )
        values = TokenStatistics(log_prob, found.entropy, found.log_normalizer, found.kl)
        return jax.tree.map(lambda value: tokens.weights * value, values)

    def loop(layout: Layout, inputs: Inputs) -> TokenStatistics:
        hidden, kernels, tokens, head = inputs
        return mapped(of_chunk, plan, layout, (hidden, tokens), (kernels, head))

    return _head.in_chunks(loop, plan, inputs)
