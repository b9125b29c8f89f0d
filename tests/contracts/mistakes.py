"""The mistakes that a user can make with an argument, chosen by the kind of its valid value."""

import itertools

import jax
import numpy as np

KEY = jax.random.key(0)
NUMBERS = {"NaN": np.nan, "inf": np.inf, "a vector": np.ones(7), "a key": KEY, "complex": 1j}
WRONG = {
    "key": {
        "a seed": 0,
        "a batch": jax.random.split(KEY),
        "a raw batch": jax.random.split(jax.random.PRNGKey(0)),
        "floats": np.zeros(2, np.float32),
    },
    "array": {"a key": KEY, "strings": np.array(["a", "b"]), "ragged": [[1.0], [1.0, 2.0]]},
    "float": NUMBERS | {"negative": -2.0, "True": True},
    "int": NUMBERS | {"negative": -9, "a fraction": -2.5},
    "bool": {"a fraction": 0.5, "a vector": np.ones(7, bool)},
    "str": {"a number": 3},
    "other": {},
}


def kind(value):
    if isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
        return "key"
    name = "array" if isinstance(value, np.ndarray) else type(value).__name__
    return name if name in WRONG else "other"


def mistakes(call):
    """Each is a label, the arguments to change, and whether it is wrong for every function."""
    for name, value in call.arguments.items():
        for label, wrong in ({"text": "oops", "an object": object()} | WRONG[kind(value)]).items():
            yield f"{name}={label}", {name: wrong}, True
        if kind(value) == "array":
            doubtful = {
                "a scalar": value.ravel()[0],
                "fewer axes": value[0],
                "more axes": value[..., None],
                "shorter": value[1:],
                "narrower": value[..., 1:],
                "no columns": value[..., :0],
                **{
                    str(np.dtype(t)): value.astype(t)
                    for t in (bool, np.int32, np.float16, np.complex64)
                },
            }
            for label, other in doubtful.items():
                yield f"{name}={label}", {name: other}, False
    for (a, first), (b, second) in itertools.pairwise([*call.arguments.items()][: call.positional]):
        if kind(first) != kind(second) and {kind(first), kind(second)} != {"int", "float"}:
            yield f"{a}<>{b}", {a: second, b: first}, True
