"""What bagging and boosting share: the user's functions."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxreg._core import checks, dtypes

Fit = Callable[[Array, Any, Any], Any]
Predict = Callable[[Any, Any], Array]


def check_functions(fit: Fit, predict: Predict) -> None:
    checks.function("fit", fit, "key, x, y")
    checks.function("predict", predict, "model, x")


def predictions(predict: Predict, model: Any, x: Any) -> Array:
    """One member's predictions, in at least float32."""
    result = predict(model, x)
    is_float = jnp.issubdtype(getattr(result, "dtype", bool), jnp.floating)
    fix = "For classes, return probabilities: labels cannot be averaged."
    checks.require_type(is_float, "predict must return one array of floats", result, fix)
    return dtypes.widen(result)
