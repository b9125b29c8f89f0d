"""Bootstrap aggregation."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg._core import checks, chunks
from jaxreg._core.rows import as_rows, columns_in, length, only, squared_error, take
from jaxreg.ensemble import _members
from jaxreg.ensemble._bootstrap import resample, starts
from jaxreg.ensemble._members import Fit, Predict


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Bagging:
    """Models fitted to bootstrap resamples.

    Attributes:
        members: The models, stacked along a new first axis. This is what a checkpoint needs.
        apply: The function `(model, x) -> predictions` of one member.
        oob_predictions: For each training row, the mean prediction of the members that never saw
            it. It is NaN if all of them saw it.
        oob_counts: The number of those members.
        columns: The column names of the data frames in the training inputs, if there were any.
    """

    members: Any
    apply: Predict = dataclasses.field(metadata={"static": True})
    oob_predictions: Any = None
    oob_counts: Any = None
    columns: Any = dataclasses.field(default=None, metadata={"static": True})

    def predict(self, x: Any) -> Array:
        """Returns the mean of the members' predictions for the rows of `x`."""
        total = _total(self.apply, self.members, as_rows("x", x, self.columns)[0])
        return total / length(self.members)

    def predict_members(self, x: Any) -> Array:
        """Returns each member's predictions, `[members, rows, ...]`."""
        return _each(self.apply, self.members, as_rows("x", x, self.columns)[0])

    def oob_score(self, y: Any, score: Callable[[Array, Any], Array] = squared_error) -> Array:
        """The mean of `score(oob_predictions, y)`, which estimates the score on new data.

        `y` is the training targets, and `score` returns a value for each row. Rows that every
        member saw are left out.
        """
        y, n = as_rows("y", y)
        known = self.oob_counts > 0
        if n != len(known):
            raise ValueError(f"y must be the {len(known)} training targets, got {n} rows.")
        predicted = only(known, self.oob_predictions)
        scores = jnp.asarray(score(predicted, y), predicted.dtype)
        rule = f"score must return a value for each of the {n} rows"
        checks.require_shape(scores.shape[:1] == (n,), rule, scores, "Leave out the mean.")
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
    """Fits a model to each of many bootstrap resamples, so that their mean has less variance.

    The prediction is `mean(predict(member, x) for member in members)`. The members are fitted under
    `vmap`, in one compiled program.

    Breiman, [Bagging Predictors](https://doi.org/10.1007/BF00058655), 1996.

    Args:
        key: Draws the resamples, and a key for each member.
        fit: `(key, x, y) -> model`, where the model is any pytree of arrays.
        predict: `(model, x) -> predictions`, an array of floats with a row for each row of `x`.
        x: The inputs: an array, a data frame, or a pytree of them with the same number of rows.
        y: The targets, in any of the same forms.
        num_members: The number of models.
        chunk_size: The most members to fit at once. By default, as many as fit in about 1 GiB.

    Returns:
        A `Bagging`, whose `predict` is the mean of the members' predictions.

    >>> import jax, jax.numpy as jnp
    >>> from jaxreg import ensemble
    >>> fit, predict = lambda key, x, y: x @ y / (x @ x), lambda slope, x: slope * x
    >>> x = jnp.arange(1.0, 9.0)
    >>> bag = ensemble.bagging(jax.random.key(0), fit, predict, x, 2 * x, num_members=10)
    >>> print(bag.predict(jnp.array([5.0])), bag.oob_score(2 * x))
    [10.] 0.0
    """
    _members.check_functions(fit, predict)
    data, n = as_rows("x and y", {"x": x, "y": y})
    sizes = n, checks.integer("num_members", num_members), chunks.check_size(chunk_size)
    bag = _bagging(fit, predict, sizes, checks.key(key), data["x"], data["y"])
    return dataclasses.replace(bag, columns=columns_in(x))


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
@jax.named_scope("bagging")
def _bagging(fit: Fit, predict: Predict, sizes: tuple, key: Array, x: Any, y: Any) -> Bagging:
    n, num_members, chunk_size = sizes
    draw_key, fit_key = jax.random.split(key)

    @jax.jit
    def member(draw_key: Array, x: Any, y: Any, key_and_start: tuple[Array, Array]) -> Any:
        key, start = key_and_start
        indices, unseen = resample(draw_key, n, start)
        model = fit(key, *take((x, y), indices))
        return model, (only(unseen, _rows_predicted(predict, model, x)), unseen.astype(jnp.int32))

    each = jax.random.split(fit_key, num_members), jnp.asarray(starts(n, num_members))
    most = chunk_size or chunks.size_for(member, draw_key, x, y, chunks.first(each))
    fit_one = functools.partial(member, draw_key, x, y)
    members, (total, counts) = chunks.map_and_sum(fit_one, each, most)
    divisor = jnp.expand_dims(counts, range(1, total.ndim)).astype(total.dtype)
    mean = jnp.where(divisor > 0, total / jnp.maximum(divisor, 1), jnp.nan)
    return Bagging(members, predict, mean, counts)


def _rows_predicted(predict: Predict, member: Any, x: Any) -> Array:
    predicted, rows = _members.predictions(predict, member, x), length(x)
    rule = f"predict must return {rows} rows, as x has"
    checks.require_shape(predicted.shape[:1] == (rows,), rule, predicted)
    return predicted


@functools.partial(jax.jit, static_argnums=0)
def _total(predict: Predict, members: Any, x: Any) -> Array:
    """The sum of the members' predictions, taken in turn so that memory does not grow with them."""
    return chunks.map_and_sum(lambda one: (None, _rows_predicted(predict, one, x)), members, 1)[1]


@functools.partial(jax.jit, static_argnums=0)
def _each(predict: Predict, members: Any, x: Any) -> Array:
    return jax.lax.map(lambda one: _rows_predicted(predict, one, x), members)
