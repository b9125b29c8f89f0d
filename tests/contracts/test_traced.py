"""What would be refused outside `jit` is NaN inside it, for every argument that can be traced."""

import jax
import numpy as np
import pytest

from tests.contracts.calls import CALLS
from tests.contracts.row import sampled


def corruptions(value):
    if isinstance(value, float):
        return {"NaN": np.nan, "infinite": np.inf, "negative": -2.0, "a thousand": 1000.0}
    if value.dtype.kind == "f":
        return {"times 255": 255 * value, "centred": 4 * value - 2}
    return {"too high": value + 1000, "too low": value - 1000}


def refuses(call, **changes):
    try:
        call.run(**changes)
    except ValueError:
        return True
    return False


def can_be_traced(call, name):
    try:
        jax.eval_shape(lambda value: call.run(**{name: value}), call.arguments[name])
    except (TypeError, ValueError):  # The sweep of bad input holds these to naming the argument.
        return False
    return True


def has_nan(result):
    arrays = [np.asarray(leaf) for leaf in jax.tree.leaves(result)]
    return any(np.isnan(x).any() for x in arrays if x.dtype.kind in "fc")


@pytest.mark.parametrize("name", [sampled(name, name) for name in CALLS])
def test_what_would_be_refused_gives_nan(name):
    call = CALLS[name]
    valid = {
        argument: value
        for argument, value in call.arguments.items()
        if isinstance(value, float) or (isinstance(value, np.ndarray) and value.dtype.kind in "fi")
    }
    cases = [
        (argument, label, wrong)
        for argument, value in valid.items()
        for label, wrong in corruptions(value).items()
        if refuses(call, **{argument: wrong})
    ]
    for argument in call.masks:
        valid[argument] = np.ones_like(call.arguments[argument], np.float32)
        cases.append((argument, "additive", -1e9 * valid[argument]))
    traced = {arg: valid[arg] for arg in {case[0] for case in cases} if can_be_traced(call, arg)}
    run = jax.jit(lambda traced: call.run(**traced))
    assert not traced or not has_nan(run(traced))
    plausible = [
        f"{argument} {label}"
        for argument, label, wrong in cases
        if argument in traced and not has_nan(run(traced | {argument: wrong}))
    ]
    assert plausible == []
