"""Bootstrap aggregation."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg._core import checks, chunks
from jaxreg._core.rows import as_rows, squared_error, take
from jaxreg.ensemble import _members
from jaxreg.ensemble._bootstrap import bootstrap
from jaxreg.ensemble._members import Fit, Predict


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Bagging:
    """Models fitted to bootstrap resamples.

    Attributes:
        members: The models, stacked along a new first axis. This is what a checkpoint needs.
        apply: The function `(model, x) -> predictions` of one member.
        oob_predictions: For each training row, the mean prediction of the members that never saw
            it; NaN if all did.
        oob_counts: The number of those members.
    """

    members: Any
    apply: Predict = dataclasses.field(metadata={"static": True})
    oob_predictions: Any = None
    oob_counts: Any = None

    def predict(self, x: Any) -> Array:
        """The mean of the members' predictions."""
        count = len(jax.tree.leaves(self.members)[0])
        return _total(self.apply, self.members, as_rows("x", x)[0], None) / count

    def predict_members(self, x: Any) -> Array:
        """Each member's predictions, `[members, rows, ...]`."""
        return _each(self.apply, self.members, as_rows("x", x)[0])

    def oob_score(self, y: Any, score: Callable[[Array, Any], Array] = squared_error) -> Array:
        """The mean of `score(oob_predictions, y)`, which estimates the score on new data.

        `y` is the training targets, and `score` returns a value for each row. Rows that every
        member saw are left out.
        """
        y, n = as_rows("y", y)
        known = self.oob_counts > 0
        if n != len(known):
            raise ValueError(f"y must be the {len(known)} training targets, got {n} rows.")
        scores = jnp.asarray(
            score(_only(known, self.oob_predictions), y), self.oob_predictions.dtype
        )
        if scores.shape[:1] != (n,):
            raise ValueError(
                f"score must return a value for each of the {n} rows, got shape {scores.shape}. "
                "Leave out the mean."
            )
        return scores.reshape(n, -1).mean(1).mean(where=known)


def bagging(
    key: Array,
    fit: Fit,
    predict: Predict,
    x: Any,
    y: Any,
    num_members: int,
    *,
    chunk_size: int | None = None,
) -> Bagging:
    """Fits members to bootstrap resamples under `vmap`, in one compiled program (Breiman, 1996).

    Args:
        key: Draws the resamples, and a key for each member.
        fit: `(key, x, y) -> model`, where the model is any pytree of arrays.
        predict: `(model, x) -> predictions`, an array of floats with a row for each row of `x`.
        x: The inputs: an array, or a pytree of arrays with the same number of rows.
        y: The targets, likewise.
        num_members: The number of models.
        chunk_size: The most members to fit at once. By default, as many as fit in about 1 GiB.

    >>> import jax, jax.numpy as jnp
    >>> from jaxreg import ensemble
    >>> fit, predict = lambda key, x, y: x @ y / (x @ x), lambda slope, x: slope * x
    >>> x = jnp.arange(1.0, 9.0)
    >>> bag = ensemble.bagging(jax.random.key(0), fit, predict, x, 2 * x, num_members=10)
    >>> print(bag.predict(jnp.array([5.0])), bag.oob_score(2 * x))
    [10.] 0.0
    """
    _members.check_functions(fit=fit, predict=predict)
    data, n = as_rows("x and y", {"x": x, "y": y})
    sizes = n, checks.integer("num_members", num_members), chunks.check_size(chunk_size)
    return _bagging(fit, predict, sizes, checks.key(key), data["x"], data["y"])


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
@jax.named_scope("bagging")
def _bagging(fit: Fit, predict: Predict, sizes: tuple, key: Array, x: Any, y: Any) -> Bagging:
    n, num_members, chunk_size = sizes
    draw_key, fit_key = jax.random.split(key)
    draws = bootstrap(draw_key, n, num_members)
    members = chunks.chunked_map(
        lambda pair: fit(pair[0], *take((x, y), pair[1])),
        (jax.random.split(fit_key, num_members), draws.indices),
        chunk_size,
    )
    total = _total(predict, members, x, draws.out_of_bag)
    counts = draws.out_of_bag.sum(0)
    divisor = _column(counts, total).astype(total.dtype)
    mean = jnp.where(divisor > 0, total / jnp.maximum(divisor, 1), jnp.nan)
    return Bagging(members, predict, mean, counts)


@functools.partial(jax.jit, static_argnums=0)
def _total(predict: Predict, members: Any, x: Any, masks: Array | None) -> Array:
    """The sum of the members' predictions, taken in turn so that memory does not grow with them."""

    def add(total: Array, pair: tuple[Any, Array | None]) -> tuple[Array, None]:
        member, mask = pair
        predicted = _members.predictions(predict, member, x)
        return total + (predicted if mask is None else _only(mask, predicted)), None

    first = jax.tree.map(lambda leaf: leaf[0], members)
    zeros = jnp.zeros_like(_members.predictions(predict, first, x))
    rows = len(jax.tree.leaves(x)[0])
    if zeros.shape[:1] != (rows,):
        raise ValueError(f"predict must return {rows} rows, as x has, got shape {zeros.shape}.")
    return jax.lax.scan(add, zeros, (members, masks))[0]


@functools.partial(jax.jit, static_argnums=0)
def _each(predict: Predict, members: Any, x: Any) -> Array:
    return chunks.chunked_map(lambda one: _members.predictions(predict, one, x), members, None)


def _column(per_row: Array, like: Array) -> Array:
    return per_row.reshape(-1, *(1,) * (like.ndim - 1))


def _only(rows: Array, values: Array) -> Array:
    return jnp.where(_column(rows, values), values, 0)
