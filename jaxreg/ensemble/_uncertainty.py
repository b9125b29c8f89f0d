"""Summaries of many predictions for the same inputs."""

import functools
from typing import Literal, NamedTuple, TypeAlias, get_args

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core import checks, dtypes

Kind: TypeAlias = Literal["logits", "probabilities", "values"]
KINDS = get_args(Kind)


class Uncertainty(NamedTuple):
    """What a set of samples says about each prediction.

    Attributes:
        mean: The mean of the class probabilities, or of the values.
        variance: Their variance, with the number of samples as its divisor.
        entropy: The entropy of the mean probabilities, in nats, which is the total uncertainty.
            It is None for values.
        mutual_information: The part of `entropy` that comes from the samples' disagreement. It is
            None for values.
    """

    mean: Array
    variance: Array
    entropy: Array | None
    mutual_information: Array | None


def checked(samples: ArrayLike, kind: Kind) -> Array:
    """The samples as an array, if their shape and their range suit the kind."""
    samples, classes = checks.array("samples", samples), kind != "values"
    if samples.ndim < 1 + classes or samples.shape[0] == 0 or (classes and samples.shape[-1] < 2):
        raise ValueError(
            f"samples has shape {samples.shape}, but kind={kind!r} needs 1 or more samples on the "
            "first axis, and for classes 2 or more on the last. For a regression use "
            "kind='values'; for one logit z, stack [0, z]."
        )
    if kind == "probabilities":
        return jnp.asarray(checks.number("samples", dtypes.widen(samples), 0, 1.01, scalar=False))
    return samples


class Tally(NamedTuple):
    """The averages over some samples, in a form that can be merged with those over others."""

    size: Array
    mean: Array
    variance: Array
    entropy: Array | None

    @classmethod
    def of(cls, samples: Array, kind: Kind, wanted: Array | None = None) -> "Tally":
        """Tallies the samples along the first axis, or only the `wanted` ones."""
        samples = dtypes.widen(samples)
        samples = jax.nn.softmax(samples) if kind == "logits" else samples
        wanted = jnp.ones(len(samples), bool) if wanted is None else wanted

        def average(x: Array) -> Array:
            return x.mean(0, where=jnp.expand_dims(wanted, range(1, x.ndim)))

        mean = average(samples)
        variance = average((samples - mean[None]) ** 2)
        entropy = None if kind == "values" else average(_entropy(samples))
        return cls(wanted.sum(dtype=mean.dtype), mean, variance, entropy)

    def merge(self, other: "Tally") -> "Tally":
        """Joins two tallies by Chan's formula, which stays accurate when the mean is large."""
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
    """Summarizes many predictions for the same inputs, to show how unsure a model is of each.

    For class probabilities `p`, the predictive entropy is `H(mean(p))`, and the mutual information
    is `H(mean(p)) - mean(H(p))`. The second is high where more training data would help.

    Gal, Islam and Ghahramani, [Deep Bayesian Active Learning with Image
    Data](https://arxiv.org/abs/1703.02910), 2017.

    Args:
        samples: `[samples, ...]`, from `monte_carlo`, `mc_dropout` or an ensemble's members.
        kind: "logits" or "probabilities", with the classes last; or "values", for regression.
            It has no default, because the three cannot be told apart.

    Returns:
        An `Uncertainty`, in at least float32 and without the axis of samples.

    >>> import jax.numpy as jnp
    >>> from jaxreg import ensemble
    >>> split = ensemble.uncertainty(jnp.array([[1.0, 0.0], [0.0, 1.0]]), "probabilities")
    >>> print(split.mean, f"{split.mutual_information:.3f}")
    [0.5 0.5] 0.693
    """
    checks.choice("kind", kind, KINDS)
    return _summarize(checked(samples, kind), kind)
