"""The bias-variance decomposition of squared error."""

from collections.abc import Callable
from typing import Any, NamedTuple

from jax import Array

from jaxreg._core import checks
from jaxreg._core.rows import as_rows, columns_in, squared_error
from jaxreg.ensemble import Bagging, bagging


class BiasVariance(NamedTuple):
    """Means over the test rows, with `error = squared_bias + variance`.

    Noise in the test targets is part of `squared_bias`: one target a row cannot tell them apart.
    """

    error: Array
    squared_bias: Array
    variance: Array


class _Deviation(NamedTuple):
    """A fit's squared distance from the mean. Its average needs only one fit at a time."""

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
    """Splits the test error of fits to bootstrap resamples of `train` (Geman et al., 1992).

    High bias calls for less regularization, and high variance for more. For classes, predict
    probabilities and give one-hot test targets.

    Args:
        key: Draws the resamples, and a key for each fit.
        fit: `(key, x, y) -> model`, as in `ensemble.bagging`.
        predict: `(model, x) -> predictions`.
        train: A pair `(x, y)`.
        test: Another pair.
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
    for name, pair in (("train", train), ("test", test)):
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise TypeError(f"{name} must be a pair (x, y), got {checks.show(pair)}.")
    num_fits = checks.integer("num_fits", num_fits, 2)
    bag = bagging(key, fit, predict, *train, num_fits, chunk_size=chunk_size)
    x, y = (
        as_rows("test", test[0], bag.columns)[0],
        as_rows("test", test[1], columns_in(train[1]))[0],
    )
    mean = bag.predict(x)
    squared_bias = squared_error(mean, checks.array("test", y)).mean()
    variance = Bagging(bag.members, _Deviation(predict)).predict((x, mean)).mean()
    return BiasVariance(squared_bias + variance, squared_bias, variance)
