"""Summaries of many predictions for the same inputs."""

import functools
from typing import Literal, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core import checks, dtypes

Kind: TypeAlias = Literal["logits", "probabilities", "values"]
KINDS = ("logits", "probabilities", "values")


class Uncertainty(NamedTuple):
    """What a set of samples says about each prediction.

    Attributes:
        mean: Of the class probabilities, or of the values.
        variance: Of the same, dividing by the number of samples.
        entropy: Of the mean probabilities, in nats: the total uncertainty. None for values.
        mutual_information: `entropy` less the samples' mean entropy: the part that comes from
            their disagreement. None for values.
    """

    mean: Array
    variance: Array
    entropy: Array | None
    mutual_information: Array | None


class Tally(NamedTuple):
    """Averages over some samples, which merge with those over others."""

    size: Array
    mean: Array
    variance: Array
    entropy: Array | None

    @classmethod
    def of(cls, samples: ArrayLike, kind: Kind, wanted: Array | None = None) -> "Tally":
        """Tallies the samples along the first axis, or only the `wanted` ones."""
        samples = checks.array("samples", samples)
        classes = kind != "values"
        if (
            samples.ndim < 1 + classes
            or samples.shape[0] == 0
            or (classes and samples.shape[-1] < 2)
        ):
            raise ValueError(
                f"samples has shape {samples.shape}, but kind={kind!r} needs 1 or more samples on "
                "the first axis, and for classes 2 or more on the last. For a regression use "
                "kind='values'; for one logit z, stack [0, z]."
            )
        samples = dtypes.widen(samples)
        if kind == "probabilities":
            samples = jnp.asarray(checks.number("samples", samples, 0, 1.01, scalar=False))
        if kind == "logits":
            samples = jax.nn.softmax(samples)
        wanted = jnp.ones(len(samples), bool) if wanted is None else wanted

        def average(x: Array) -> Array:
            return x.mean(0, where=jnp.expand_dims(wanted, range(1, x.ndim)))

        mean = average(samples)
        entropy = average(_entropy(samples)) if classes else None
        return cls(
            wanted.sum(dtype=mean.dtype), mean, average((samples - mean[None]) ** 2), entropy
        )

    def merge(self, other: "Tally") -> "Tally":
        """Chan's update, which does not cancel when the mean is large."""
        size = self.size + other.size
        share = other.size / size
        merged = jax.tree.map(lambda a, b: a + share * (b - a), self, other)
        between = share * (1 - share) * (other.mean - self.mean) ** 2
        return merged._replace(size=size, variance=merged.variance + between)

    def summary(self) -> Uncertainty:
        if self.entropy is None:
            return Uncertainty(self.mean, self.variance, None, None)
        total = _entropy(self.mean)
        return Uncertainty(self.mean, self.variance, total, jnp.maximum(total - self.entropy, 0))


def _entropy(p: Array) -> Array:
    return -(p * jnp.log(jnp.where(p == 0, 1, p))).sum(-1)


@functools.partial(jax.jit, static_argnums=1)
def _summarize(samples: Array, kind: Kind) -> Uncertainty:
    return Tally.of(samples, kind).summary()


def uncertainty(samples: ArrayLike, kind: Kind) -> Uncertainty:
    """Mean, variance, predictive entropy and mutual information over the first axis.

    Gal, "Uncertainty in Deep Learning", 2016, section 3.3.

    Args:
        samples: `[samples, ...]`, from `monte_carlo`, `mc_dropout` or an ensemble's members.
        kind: "logits" or "probabilities", with the classes last; or "values", for regression.
            It has no default, because the three cannot be told apart.

    >>> import jax.numpy as jnp
    >>> from jaxreg import ensemble
    >>> split = ensemble.uncertainty(jnp.array([[1.0, 0.0], [0.0, 1.0]]), "probabilities")
    >>> print(split.mean, f"{split.mutual_information:.3f}")
    [0.5 0.5] 0.693
    """
    checks.choice("kind", kind, KINDS)
    samples = checks.array("samples", samples)
    if kind == "probabilities":
        checks.number("samples", dtypes.widen(samples), 0, 1.01, scalar=False)
    return _summarize(samples, kind)
