"""Every argument of every public name gets the right result, or an error that names it."""

import re

import chex
import jax
import numpy as np
import pytest
from matplotlib import pyplot

from tests.contracts.calls import CALLS
from tests.contracts.mistakes import mistakes
from tests.contracts.row import sampled
from tests.contracts.test_contracts import ROWS

pytestmark = pytest.mark.filterwarnings("error:Casting.*complex")
EACH = pytest.mark.parametrize("name", CALLS)
SAMPLED = pytest.mark.parametrize("name", [sampled(name, name) for name in CALLS])
# Results and states, which users do not construct.
RECORDS = (
    "Sparsity StoppingState GANState MetaState Selector weights everything BiasVariance "
    "CrossValidation Diagnosis Fold Bootstrap Uncertainty TokenStatistics"
)
# What looks like a mistake, and is valid for these arguments.
VALID = re.compile(
    r" (fill|degrees|x|y|metric|beta)=(negative|a fraction)| metric=(NaN|inf)| [xy]?label="
    r"|[sS]tandout alpha=negative"
)
# Only the user's own functions and layers know which shapes they take.
THE_USERS = re.compile(r"(agging|oosting|Standout|VariationalRNN) False|DropConnect \w+ x=")
ALIASES = {"x": "x|inputs|ids", "glob": "globs|glob", "precision": "Precision"}


def names_one_of(arguments, error):
    pattern = "|".join(ALIASES.get(name, name) for name in arguments)
    return isinstance(error, TypeError | ValueError) and re.search(rf"\b({pattern})\b", str(error))


def with_arrays(call, change):
    arrays = {name: x for name, x in call.arguments.items() if isinstance(x, np.ndarray)}
    return {name: change(x) for name, x in arrays.items()}


@pytest.fixture(autouse=True)
def _close_plots():
    yield
    pyplot.close("all")


def test_every_public_name_has_a_call():
    missing = {row.name.partition("[")[0] for row in ROWS} - CALLS.keys()
    assert {name.rpartition(".")[2] for name in missing} == set(RECORDS.split())


@EACH
def test_mistakes_are_refused_by_name(name):
    call, faults = CALLS[name], []
    for label, changes, always_wrong in mistakes(call):
        if VALID.search(f"{name} {label}") or THE_USERS.search(f"{name} {always_wrong} {label}"):
            continue
        try:
            if always_wrong:
                call.run(**changes)
                faults.append(f"{label} is accepted")
            else:
                jax.eval_shape(lambda changes=changes: call.run(**changes))
        except Exception as error:
            if not names_one_of(changes if always_wrong else call.arguments, error):
                faults.append(f"{label} gives {error!r}"[:200])
    assert not faults, "; ".join(faults)


@pytest.mark.parametrize("name", [name for name, call in CALLS.items() if call.masks])
def test_an_additive_mask_is_refused(name):
    """It holds 0 where to look and -inf elsewhere, so as booleans it means the opposite."""
    (argument,) = CALLS[name].masks
    with pytest.raises(ValueError, match=f"{argument} must be in"):
        CALLS[name].run(**{argument: np.float32([-np.inf])})


@SAMPLED
def test_input_as_users_hold_it_gives_the_same_result(name):
    call = CALLS[name]
    expected = call.run()
    wide = with_arrays(call, lambda x: x.astype(np.float64) if x.dtype == np.float32 else x)
    # To mix_generated a list is a pytree of batches.
    lists = {} if name == "augment.mix_generated" else with_arrays(call, np.ndarray.tolist)
    for changes in (wide, lists, with_arrays(call, jax.device_put)):
        chex.assert_trees_all_close(call.run(**changes), expected, atol=1e-5)


@SAMPLED
def test_an_empty_batch_is_refused_by_name_or_gives_nothing_undefined(name):
    call = CALLS[name]
    first = next(iter(with_arrays(call, len).values()), None)
    # Per-feature arrays may have the batch's length by chance.
    changes = with_arrays(call, lambda x: x[:0] if len(x) == first else x)
    changes = {key: x for key, x in changes.items() if key not in ("scale", "bias")}
    try:
        result = call.run(**changes)
    except Exception as error:
        if not names_one_of(changes, error):
            raise
    else:
        chex.assert_tree_all_finite(result)
