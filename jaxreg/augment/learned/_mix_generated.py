"""Puts generated examples into a real batch."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core import checks
from jaxreg.augment import _batch, _sample
from jaxreg.augment._draws import Draws


@jax.jit
def _replace(key: Array, real: list[Array], made: list[Array], share: Array) -> list[Array]:
    count, [shard] = real[0].shape[0], _batch.positions(1, _batch.batch_axes(key, (real, made)))
    rounding, start = Draws(key, shard).uniform(2)
    wanted = jnp.asarray(share).astype(np.float32) * count
    number = jnp.floor(wanted) + (rounding < wanted % 1).astype(np.float32)
    # A run of rows from a random start: an exact count, equal chances, and no sort.
    places = (jnp.arange(count, dtype=np.int32) + (start * count).astype(np.int32)) % count
    chosen = places < number.astype(np.int32)
    return [
        jnp.where(jnp.expand_dims(chosen, range(1, a.ndim)), b.astype(a.dtype), a)
        for a, b in zip(real, made, strict=True)
    ]


@jax.named_scope("mix_generated")
def mix_generated(key: Array, real: Any, generated: Any, share: ArrayLike = 0.5) -> Any:
    """Replaces `share` of the real batch with the generated examples in the same places.

    The number replaced is `share * batch`, rounded up or down at random so that its mean is exact.
    They are consecutive rows from a random start, and every row has the same chance.

    Args:
        key: A PRNG key.
        real: An array with the batch first, or a pytree of them such as `(images, labels)`.
        generated: The same shapes. If it was generated for the batch's own labels, leave the
            labels out of both.
        share: From 0 to 1.

    Returns:
        A batch with the structure, shapes and dtypes of `real`.

    >>> mix_generated(jax.random.key(0), jnp.zeros(8), jnp.ones(8), 0.25).sum().item()
    2.0
    """
    key = checks.key(key)
    share = checks.probability("share", share)
    (ours, structure), (theirs, other) = jax.tree.flatten(real), jax.tree.flatten(generated)
    ours = [checks.array("real", leaf) for leaf in ours]
    theirs = [checks.array("generated", leaf) for leaf in theirs]
    shapes, made_shapes = ([leaf.shape for leaf in leaves] for leaves in (ours, theirs))
    if len({shape[:1] for shape in shapes}) != 1 or () in shapes:
        raise ValueError(
            f"real must hold arrays with the same first axis, got shapes {checks.show(shapes)}."
        )
    if other != structure or made_shapes != shapes:
        raise ValueError(
            f"generated must have the structure and shapes of real, {checks.show(shapes)}, got "
            f"{checks.show(made_shapes)}. Generate an example for each row of the batch."
        )
    for a, b in zip(ours, theirs, strict=True):
        kinds = jnp.floating, jnp.complexfloating
        if any(jnp.issubdtype(a.dtype, kind) != jnp.issubdtype(b.dtype, kind) for kind in kinds):
            raise TypeError(
                f"generated has dtype {b.dtype} where real has {a.dtype}, so their scales may "
                "differ. Convert the integers to floats on the other's scale, as in images / 255."
            )
    mixed = jax.tree.unflatten(structure, _replace(key, ours, theirs, share))
    return _sample.poison(mixed, ~jnp.isnan(share)) if checks.is_traced(share) else mixed
