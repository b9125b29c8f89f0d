"""How a public name enters the contract table. Each file in `rows/` has a list named `ROWS`."""

import dataclasses
from collections.abc import Callable

import numpy as np
import pytest

# A contract that traces or compiles much holds these names in every run, and the rest under --slow.
EVERY_RUN = (
    "dropout",
    "linen.Dropout",
    "nnx.Dropout",
    "batch_norm",
    "smoothed_cross_entropy",
    "optim.proximal_adam",
    "augment.mixup",
)


def sampled(name, case):
    """The case as a parameter of such a contract."""
    return pytest.param(case, id=name, marks=() if name in EVERY_RUN else pytest.mark.slow)


@dataclasses.dataclass(frozen=True, eq=False)
class Row:
    """One way to call a public name.

    Attributes:
        name: The path below `jaxreg`, such as "augment.rotate". A name may have several rows, told
            apart by a suffix in brackets: "drop_path[batch]".
        call: `(key, x, knob, **{flag: value}) -> pytree of arrays`. The first leaf is the output
            that has the dtype of `x`.
        shape: The shape of `x`, whose values lie in (0, 1).
        knob: A valid value of the main knob, or None if there is no knob that may be traced.
        bad_knobs: Values of the knob that must be refused.
        flag: The name of a boolean keyword that changes the result and may be traced.
        golden: For a random function, the `fingerprint` of its output for key 0.
        spec: The mesh axes "a" and "b", each of size 2, over which `x` is sharded.
        keeps_sharding: False if the output is a summary, not laid out as `x` is.
        collectives: The most collectives that the sharded program may hold, or None for any.
        widens: True if the output is a sum or statistic, which is at least float32.
        state: Builds a state that the name defines, for the checkpoint contract.
        surrogate: True if the derivative is by design not that of the output, as with a
            straight-through estimate, or if the output is computed in float32 whatever the input.
        narrow: The arithmetic, by primitive, that it may do in bfloat16.
        exempt: Contract numbers that do not apply, each with the reason.
    """

    name: str
    call: Callable | None = None
    shape: tuple[int, ...] = (4, 6, 6, 4)
    knob: float | None = None
    bad_knobs: tuple[float, ...] = ()
    flag: str | None = None
    golden: float | None = None
    spec: tuple[str | None, ...] = ("a",)
    keeps_sharding: bool = True
    collectives: int | None = 0
    widens: bool = False
    state: Callable | None = None
    surrogate: bool = False
    narrow: tuple[str, ...] = ()
    exempt: dict[int, str] = dataclasses.field(default_factory=dict)

    def input(self, dtype=np.float32):
        return np.random.default_rng(0).uniform(0.05, 0.95, self.shape).astype(dtype)


def not_numeric(name, reason, state=None):
    """A row for a type, table or plot, to which at most the checkpoint contract applies."""
    return Row(name, state=state, exempt=dict.fromkeys(range(1, 8), reason))


def fingerprint(output):
    """One number that moves if any element does."""
    values = np.asarray(output, np.float64).ravel()
    return float(values @ np.cos(np.arange(values.size)))
