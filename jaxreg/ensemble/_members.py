"""What bagging and boosting share: the user's functions."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxreg._core import checks, dtypes

Fit = Callable[[Array, Any, Any], Any]
Predict = Callable[[Any, Any], Array]


def check_functions(**functions: Any) -> None:
    arguments = {"fit": "key, x, y", "predict": "model, x", "loss": "predictions, y"}
    for name, function in functions.items():
        checks.function(name, function, arguments[name])


def predictions(predict: Predict, model: Any, x: Any) -> Array:
    """One member's predictions, in at least float32."""
    result = predict(model, x)
    if not jnp.issubdtype(getattr(result, "dtype", bool), jnp.floating):
        raise TypeError(
            f"predict must return one array of floats, got {checks.show(result)}. For classes, "
            "return probabilities: labels cannot be averaged."
        )
    return jnp.asarray(result, dtypes.wide(result.dtype))
