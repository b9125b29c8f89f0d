"""The bias-variance decomposition of squared error."""

from collections.abc import Callable
from typing import Any, NamedTuple

from jax import Array

from jaxreg._core import checks
from jaxreg._core.rows import as_rows, columns_in, squared_error
from jaxreg.ensemble import Bagging, bagging


class BiasVariance(NamedTuple):
    """The two parts of the squared error, each a mean over the test rows.

    Attributes:
        error: The squared error of one fit, on average. It is `squared_bias + variance`.
        squared_bias: The squared error of the fits' mean prediction. It includes any noise in the
            test targets, since one target for each row cannot tell the two apart.
        variance: The variance of the fits' predictions.
    """

    error: Array
    squared_bias: Array
    variance: Array


class _Deviation(NamedTuple):
    """Predicts a fit's squared distance from the mean, for `Bagging` to average fit by fit."""

    predict: Callable[[Any, Any], Array]

    def __call__(self, model: Any, rows: tuple[Any, Array]) -> Array:
        return squared_error(rows[1], self.predict(model, rows[0]))


def bias_variance(
    key: Array,
    fit: Callable[[Array, Any, Any], Any],
    predict: Callable[[Any, Any], Array],
    train: tuple[Any, Any],
    test: tuple[Any, Any],
    num_fits: int = 100,
    *,
    chunk_size: int | None = None,
) -> BiasVariance:
    """Splits the test error of fits to bootstrap resamples into a squared bias and a variance.

    With `p` as a fit's prediction, `mean((p - y)**2) = (mean(p) - y)**2 + var(p)`. High bias calls
    for less regularization, and high variance for more. For classes, predict probabilities and give
    one-hot test targets.

    Geman, Bienenstock and Doursat, [Neural Networks and the Bias/Variance
    Dilemma](https://doi.org/10.1162/neco.1992.4.1.1), 1992.

    Args:
        key: Draws the resamples, and a key for each fit.
        fit: `(key, x, y) -> model`, as in `ensemble.bagging`.
        predict: `(model, x) -> predictions`.
        train: The pair `(x, y)` to resample.
        test: The pair `(x, y)` to measure the error on.
        num_fits: The number of resamples.
        chunk_size: The most fits to make at once. By default, as many as fit in about 1 GiB.

    Returns:
        A `BiasVariance`.

    >>> import jax, jax.numpy as jnp
    >>> from jaxreg import validation
    >>> fit, predict = lambda key, x, y: x @ y / (x @ x) / 2, lambda slope, x: slope * x
    >>> x = jnp.array([1.0, 3.0])
    >>> print(*validation.bias_variance(jax.random.key(0), fit, predict, (x, 2 * x), (x, 2 * x)))
    5.0 5.0 0.0
    """
    train, test = checks.pair("train", train, "x, y"), checks.pair("test", test, "x, y")
    num_fits = checks.integer("num_fits", num_fits, 2)
    bag = bagging(key, fit, predict, *train, num_fits, chunk_size=chunk_size)
    x, _ = as_rows("test", test[0], bag.columns)
    y, _ = as_rows("test", test[1], columns_in(train[1]))
    mean = bag.predict(x)
    squared_bias = squared_error(mean, checks.array("test", y)).mean()
    variance = Bagging(bag.members, _Deviation(predict)).predict((x, mean)).mean()
    return BiasVariance(squared_bias + variance, squared_bias, variance)
