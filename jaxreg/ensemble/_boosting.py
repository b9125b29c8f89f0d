"""Stagewise gradient boosting."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core import checks, dtypes
from jaxreg._core.rows import as_rows, columns_in, length, squared_error, take
from jaxreg.ensemble import _members
from jaxreg.ensemble._members import Fit, Predict

Loss = Callable[[Array, Any], Array]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Boosting:
    """The model `initial + shrinkage * sum(apply(member, x) for member in members)`.

    Attributes:
        members: The stages' models, stacked along a new first axis.
        apply: The function `(model, x) -> predictions` of one stage.
        initial: The prediction for a row before the first stage.
        shrinkage: The weight of each stage.
        train_losses: The mean loss on all training rows after each stage.
        columns: The column names of the data frames in the training inputs, if there were any.
    """

    members: Any
    apply: Predict = dataclasses.field(metadata={"static": True})
    initial: Array
    shrinkage: Array
    train_losses: Any = None
    columns: Any = dataclasses.field(default=None, metadata={"static": True})

    def predict(self, x: Any, num_stages: int | None = None) -> Array:
        """Returns the prediction of the first `num_stages` stages, or by default of them all."""
        most = length(self.members)
        count = most if num_stages is None else checks.integer("num_stages", num_stages, 0)
        checks.number("num_stages", count, 0, most)
        return _accumulate(self, as_rows("x", x, self.columns)[0], count, False)[0]

    def predict_stages(self, x: Any) -> Array:
        """Returns the prediction after each stage, `[stages, rows, ...]`."""
        return _accumulate(self, as_rows("x", x, self.columns)[0], None, True)[1]


def _half_squared_error(predicted: Array, y: Any) -> Array:
    return squared_error(predicted, y) / 2


def boosting(
    key: Array,
    fit: Fit,
    predict: Predict,
    x: Any,
    y: Any,
    num_stages: int,
    *,
    shrinkage: ArrayLike = 0.1,
    subsample: float = 1.0,
    loss: Loss | None = None,
    initial: ArrayLike | None = None,
) -> Boosting:
    """Adds up weak models, each of which is fitted to what those before it got wrong.

    A stage is fitted to the residuals, which are the negative gradient of the loss in the
    predictions so far. Then `predictions += shrinkage * predict(stage, x)`. A smaller `shrinkage`
    or `subsample` regularizes more. The stages are fitted in one compiled loop.

    Friedman, [Stochastic Gradient Boosting](https://doi.org/10.1016/S0167-9473%2801%2900065-2),
    2002.

    Args:
        key: Draws the subsamples, and a key for each stage.
        fit: `(key, x, residuals) -> model`, a regression by least squares.
        predict: `(model, x) -> predictions`, shaped like the residuals.
        x: The inputs: an array, a data frame, or a pytree of them with the same number of rows.
        y: The targets.
        num_stages: The number of models.
        shrinkage: The weight of each stage. It may be traced.
        subsample: The share of the rows, drawn without replacement, that a stage is fitted to.
        loss: `(predictions, y) -> losses`, unreduced. By default, half the squared error.
        initial: The first prediction for one row, which also gives the predictions' shape. By
            default the mean of `y`, or with a `loss` of your own, zeros shaped like a row of `y`.

    Returns:
        A `Boosting`, which can predict with any number of its stages.

    >>> import jax, jax.numpy as jnp
    >>> from jaxreg import ensemble
    >>> fit, predict = lambda key, x, y: x @ y / (x @ x), lambda slope, x: slope * x
    >>> x = jnp.array([-1.0, 0.0, 1.0])
    >>> model = ensemble.boosting(jax.random.key(0), fit, predict, x, 8 * x, 3, shrinkage=0.5)
    >>> print(model.predict_stages(jnp.array([1.0]))[:, 0])
    [4. 6. 7.]
    """
    _members.check_functions(fit, predict)
    checks.function("loss", loss or _half_squared_error, "predictions, y")
    shrinkage = checks.number("shrinkage", shrinkage, 0)
    checks.number("subsample", subsample, 0, 1, above=True)
    if checks.is_traced(subsample):
        raise TypeError("subsample sets a shape, so it cannot be traced. Make it a Python number.")
    y = checks.array("y", as_rows("y", y)[0])
    checks.require_type(jnp.isrealobj(y), "y must be real", y, "Stack its two parts as columns.")
    data, n = as_rows("x and y", {"x": x, "y": y})
    sizes = checks.integer("num_stages", num_stages), max(1, round(n * float(subsample)))
    initial = None if initial is None else checks.array("initial", initial)
    arrays = checks.key(key), data["x"], data["y"], shrinkage, initial
    return dataclasses.replace(_boosting(fit, predict, loss, sizes, *arrays), columns=columns_in(x))


@functools.partial(jax.jit, static_argnums=(0, 1, 2, 3))
@jax.named_scope("boosting")
def _boosting(
    fit: Fit,
    predict: Predict,
    loss: Loss | None,
    sizes: tuple[int, int],
    key: Array,
    x: Any,
    y: Array,
    shrinkage: Array,
    initial: Array | None,
) -> Boosting:
    (num_stages, drawn), n, dtype = sizes, len(y), dtypes.wide(y.dtype)
    if initial is None:
        initial = jnp.zeros(y.shape[1:], dtype) if loss else y.astype(dtype).mean(0)
    initial, shrinkage = initial.astype(dtype), shrinkage.astype(dtype)

    @jax.value_and_grad
    def total_loss(predicted: Array) -> Array:
        losses = (loss or _half_squared_error)(predicted, y)
        fits = losses.shape[:1] == (n,) and losses.size <= predicted.size
        rule = f"loss must return a value for each of the {n} rows, or for each prediction"
        checks.require_shape(fits, rule, losses, "Leave out the mean, and check the shape of y.")
        return losses.sum()

    def stage(carry: tuple[Array, Array], key: Array) -> tuple[tuple[Array, Array], Any]:
        predicted, gradient = carry
        draw_key, fit_key = jax.random.split(key)
        rows = x, -gradient
        if drawn < n:
            rows = take(rows, jax.random.permutation(draw_key, n)[:drawn])
        member = fit(fit_key, *rows)
        predicted = _advance(predicted, shrinkage, predict, member, x)
        total, gradient = total_loss(predicted)
        return (predicted, gradient), (member, total / n)

    start = _repeat(initial, y)
    keys = jax.random.split(key, num_stages)
    _, (members, losses) = jax.lax.scan(stage, (start, total_loss(start)[1]), keys)
    return Boosting(members, predict, initial, shrinkage, losses)


@functools.partial(jax.jit, static_argnums=(2, 3))
def _accumulate(model: Boosting, x: Any, count: int | None, staged: bool) -> tuple[Array, Any]:
    def stage(predicted: Array, member: Any) -> tuple[Array, Array | None]:
        predicted = _advance(predicted, model.shrinkage, model.apply, member, x)
        return predicted, predicted if staged else None

    members = jax.tree.map(lambda leaf: leaf[:count], model.members)
    return jax.lax.scan(stage, _repeat(model.initial, jax.tree.leaves(x)[0]), members)


def _repeat(initial: Array, rows: Array) -> Array:
    """`initial` for each of the rows, on the devices that hold them."""
    zeros = jnp.zeros_like(rows, initial.dtype).sum(range(1, rows.ndim))
    return zeros.reshape(-1, *(1,) * initial.ndim) + initial[None]


def _advance(predicted: Array, shrinkage: Array, predict: Predict, member: Any, x: Any) -> Array:
    """The predictions after one more stage."""
    change = _members.predictions(predict, member, x)
    rule = f"predict must return the residuals' shape {predicted.shape}"
    checks.require(change.shape == predicted.shape, rule, change.shape)
    return predicted + shrinkage * change.astype(predicted.dtype)
