"""The losses of a discriminator and of the network that tries to fool it."""

from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core import checks, dtypes
from jaxreg.augment.learned import _common

Kind: TypeAlias = Literal["logistic", "hinge", "least_squares"]
Discriminator: TypeAlias = Callable[[Any, Array, Array], Array]

# The discriminator's cost for a real and for a fake example, then the generator's.
KINDS = {
    "logistic": (lambda s: jax.nn.softplus(-s), jax.nn.softplus, lambda s: jax.nn.softplus(-s)),
    "hinge": (lambda s: jax.nn.relu(1 - s), lambda s: jax.nn.relu(1 + s), jnp.negative),
    "least_squares": (lambda s: (s - 1) ** 2 / 2, lambda s: s**2 / 2, lambda s: (s - 1) ** 2 / 2),
}


@jax.named_scope("discriminator_loss")
def discriminator_loss(
    real_scores: ArrayLike, fake_scores: ArrayLike, *, kind: Kind = "logistic"
) -> Array:
    """The loss for each pair of a real and a fake example, in at least float32.

    Scores are the discriminator's raw outputs, before any sigmoid. High means real.

    - "logistic": `softplus(-real) + softplus(fake)`. From
      [Goodfellow et al.](https://arxiv.org/abs/1406.2661) (2014).
    - "hinge": `relu(1 - real) + relu(1 + fake)`. From
      [Lim and Ye](https://arxiv.org/abs/1705.02894) (2017).
    - "least_squares": `((real - 1)**2 + fake**2) / 2`. From
      [Mao et al.](https://arxiv.org/abs/1611.04076) (2017).

    Args:
        real_scores: The scores of real examples, in any shape.
        fake_scores: Those of generated examples, in the same shape.
        kind: "logistic", "hinge" or "least_squares".

    Returns:
        The losses, unreduced, in the shape of the scores.

    >>> discriminator_loss([2.0, 0.0], [-2.0, 0.5], kind="hinge").tolist()
    [0.0, 2.5]
    """
    checks.choice("kind", kind, KINDS)
    real = dtypes.widen(checks.floats("real_scores", real_scores))
    fake = dtypes.widen(checks.floats("fake_scores", fake_scores))
    if real.shape != fake.shape:
        raise ValueError(
            f"fake_scores must have the shape of real_scores, {real.shape}, got {fake.shape}. "
            "Score as many fake examples as real ones."
        )
    on_real, on_fake, _ = KINDS[kind]
    return on_real(real) + on_fake(fake)


@jax.named_scope("generator_loss")
def generator_loss(fake_scores: ArrayLike, *, kind: Kind = "logistic") -> Array:
    """The loss for each fake example, to go with the same `kind` of `discriminator_loss`.

    It is the non-saturating `softplus(-fake)` for "logistic", `-fake` for "hinge", and
    `(fake - 1)**2 / 2` for "least_squares".

    The non-saturating loss is from [Goodfellow et al.](https://arxiv.org/abs/1406.2661) (2014).

    Args:
        fake_scores: The discriminator's raw scores of generated examples, in any shape.
        kind: "logistic", "hinge" or "least_squares".

    Returns:
        The losses, unreduced, in the shape of the scores and in at least float32.

    >>> generator_loss([1.0, -1.0], kind="least_squares").tolist()
    [0.0, 2.0]
    """
    checks.choice("kind", kind, KINDS)
    return KINDS[kind][2](dtypes.widen(checks.floats("fake_scores", fake_scores)))


def discriminator_objective(
    params: Any,
    discriminator: Discriminator,
    real: Array,
    fake: Array,
    labels: Array,
    kind: Kind = "logistic",
    r1: ArrayLike = 0.0,
) -> Array:
    """The mean loss, plus `r1 / 2` times the mean squared slope of the score at the real images."""
    scores, pull = jax.vjp(lambda images: discriminator(params, images, labels), real)
    if scores.shape[:1] != real.shape[:1]:
        raise ValueError(
            f"discriminator must return a score for each of {len(real)} examples, got shape "
            f"{scores.shape}. Leave out any mean over the batch."
        )
    loss = discriminator_loss(scores, discriminator(params, fake, labels), kind=kind).mean()
    if checks.is_exactly(r1, 0):
        return loss
    # An example with a score for each patch counts by their mean.
    (slope,) = pull(jnp.full_like(scores, len(real) / scores.size))
    return loss + _common.weighted(r1, (slope.astype(loss.dtype) ** 2).sum() / (2 * len(real)))
