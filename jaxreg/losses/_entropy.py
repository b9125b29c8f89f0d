"""The entropy of a categorical distribution."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxreg.losses._logits import check_logits, masked, peak


@jax.jit
def _entropy(logits: Array, where: Array | None) -> Array:
    largest = peak(logits, where)
    shifted = masked(where, logits.astype(largest.dtype) - largest, -jnp.inf)
    odds = jnp.exp(shifted)
    total = odds.sum(-1)
    total = jnp.where(total == 0, 1, total)
    return jnp.log(total) - (odds * jnp.where(shifted == -jnp.inf, 0, shifted)).sum(-1) / total


@jax.named_scope("entropy")
def entropy(logits: ArrayLike, *, where: ArrayLike | None = None) -> Array:
    """`-sum(p * log(p))` in nats over the last axis, where `p = softmax(logits)`.

    Subtract a multiple from a loss for a policy's entropy bonus (Mnih et al., 2016) or a
    classifier's confidence penalty (Pereyra et al., 2017).

    Args:
        logits: `[..., classes]`. A logit may be `-inf`.
        where: True for the classes that exist. Broadcasts to `logits`.

    Returns:
        `[...]`, in at least float32. A row with no possible class gives 0.

    >>> import jax.numpy as jnp, jaxreg
    >>> print(f"{jaxreg.entropy(jnp.array([-jnp.inf, 0, 0])):.4f}")
    0.6931
    """
    return _entropy(*check_logits(logits, where))
