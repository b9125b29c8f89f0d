"""The counter of kernels and traffic, on programs small enough to count by hand."""

import csv
import sys
import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from benchmarks.accelerator import counter, rows, timing
from benchmarks.accelerator.h100 import Cost
from benchmarks.accelerator.row import Budget, Row, normal

# %x is 4,000 bytes, %row 40, and %i 4.
ARGUMENTS = """
  %x = f32[100,10]{1,0} parameter(0)
  %row = f32[1,10]{1,0} parameter(1)
  %i = s32[] parameter(2)
"""
COPY = "%y = f32[100,10]{1,0} copy(%x)"


def program(entry, **computations):
    """Each computation takes the same three arguments, and its last line is its root."""

    def text(header, body):
        *lines, root = body.split("; ")
        return f"{header} () -> () {{{ARGUMENTS}" + "\n  ".join(["", *lines, f"ROOT {root}\n}}\n"])

    others = [text(f"%{name}", body) for name, body in computations.items()]
    return "\n".join([*others, text("ENTRY %main", entry)])


def totals(text, trips=None):
    kernels = counter.kernels(text, trips)
    return sum(k.launches for k in kernels), sum(k.traffic for k in kernels)


@pytest.mark.parametrize(
    ("body", "traffic"),
    [
        ("%y = bf16[100,10] convert(%x)", 4000 + 2000),
        ("%y = f8e4m3fn[100,10] convert(%x)", 4000 + 1000),
        ("%y = pred[100,10] compare(%x, %x)", 4000 + 1000),
        ("%a = f32[100,10] add(%x, %x); %y = f32[2,10] slice(%a)", 80 + 80),
        ("%a = f32[1,10] slice(%x); %b = f32[1,10] slice(%x); %y = f32[1,10] add(%a, %b)", 80 + 40),
        ("%a = f32[10] reduce(%x, %i); %y = f32[1] slice(%a)", 4000 + 4 + 4),
        ("%y = f32[500,10] gather(%x, %i)", 4000 + 4 + 20_000),
        ("%y = f32[100,10] dynamic-update-slice(%x, %row, %i, %i)", 40 + 4 + 40),
        (
            "%a = f32[100,10] negate(%x); %y = f32[100,10] dynamic-update-slice(%a, %row, %i, %i)",
            4000 + 40 + 4 + 4000,
        ),
        (
            "%a = f32[100,10] dynamic-update-slice(%x, %row, %i, %i); %b = f32[1000] bitcast(%a); "
            "%c = f32[1,10] negate(%row); %y = (f32[1000], f32[1,10]) tuple(%b, %c)",
            40 + 4 + 40 + 40,
        ),
        ("%y = f32[100,10] scatter(%x, %i, %row)", 4 + 40 + 2 * 40),
    ],
)
def test_a_fusion_moves_what_it_touches(body, traffic):
    entry = "%f = f32[] fusion(%x, %row, %i), kind=kLoop, calls=%fused"
    assert totals(program(entry, fused=body)) == (1, traffic)


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ("%y = f32[1000] bitcast(%x)", (0, 0)),
        ("%y = f32[100,10] some-new-kind(%x, /*index=1*/%row)", (1, 8040)),
        ('%y = (f32[10], s8[999]) custom-call(%x), custom_call_target="__cublas$gemm"', (1, 4040)),
        (
            "%a = (f32[10], f32[40]) all-gather-start(%row); %y = f32[4,10] all-gather-done(%a)",
            (1, 200),
        ),
        ("%a = () async-start(%x), calls=%big; %y = f32[100,10] async-done(%a)", (1, 8000)),
        ("%y = () conditional(%i, %x, %x), branch_computations={%small, %big}", (1, 8000)),
        (
            '%y = () while(%x), condition=%small, body=%big, c={"known_trip_count":{"n":"7"}}',
            (7, 56_000),
        ),
    ],
)
def test_every_kind_of_instruction_counts(entry, expected):
    assert totals(program(entry, small="%y = s32[] copy(%i)", big=COPY)) == expected


def test_collectives_are_told_from_other_kernels():
    kernels = counter.kernels(program(f"%a = f32[10] all-reduce-start(%row); {COPY}"))
    assert [kernel.is_collective for kernel in kernels] == [True, False]


def test_a_loop_of_unknown_length_needs_its_trips():
    text = program("%y = () while(%x), condition=%a, body=%b", a="%y = s32[] copy(%i)", b=COPY)
    with pytest.raises(ValueError, match="trips"):
        totals(text)
    assert totals(text, trips=3) == (6, 3 * 8008)


def test_xla_still_prints_what_the_counter_reads():
    def steps(x):
        return jax.lax.fori_loop(0, 7, lambda _, x: jnp.sin(x), x)

    text = jax.jit(steps).lower(np.zeros(1000, np.float32)).compile().as_text()
    assert (7, 7 * 8000) in [(k.launches, k.traffic) for k in counter.kernels(text)]


@pytest.mark.parametrize(
    ("budget", "passed"),
    [
        (Budget(), []),
        (Budget(traffic=0.9), ["traffic"]),
        (Budget(temporaries=0.4), ["temporaries"]),
        (Budget(floors=2), ["traffic"]),
        (Budget(floors=2.1, mib=10, kernels=5, collectives=1), []),
        (Budget(mib=0, kernels=4, collectives=0), ["kernels", "collectives", "temporaries"]),
    ],
)
def test_budgets(budget, passed):
    ours = Cost(kernels=5, collectives=1, traffic=200.5, floor=100, temporaries=10)
    overruns = budget.overruns(ours, ours._replace(traffic=200, temporaries=20))
    assert [overrun.split()[0] for overrun in overruns] == passed


def test_the_gradient_line_pulls_back_a_cotangent():
    row = Row("", lambda a, b: (a * b, a > b), None, lambda: (np.ones(3), np.arange(3.0)), (0,))
    _, gradient = (case.ours for case in row.cases())
    _, b, (cotangent,) = arguments = gradient.arguments()
    _, (pulled,) = gradient.function(*arguments)
    np.testing.assert_allclose(pulled[0], b * cotangent, rtol=1e-6)


def test_public_functions_are_found_under_their_shortest_names():
    found = rows.public_functions()
    assert {"dropout", "augment.rotate", "optim.max_norm"} <= found
    assert not {"noise.dropout", "BatchStats", "select.mask"} & found


def test_a_function_needs_a_row_or_a_reason(monkeypatch):
    topic = types.SimpleNamespace(
        ROWS=[Row("dropout[wide]", abs, abs, tuple, covers=("l1",))], WITHOUT_ROWS={"l2": "why"}
    )
    monkeypatch.setattr(rows, "_module", lambda _: topic)
    assert rows.public_functions() - set(rows.missing()) == {"dropout", "l1", "l2"}


def test_timing_records_the_card_and_each_line(tmp_path, monkeypatch):
    def arguments():
        return normal((8,), jnp.float32), normal((2,), jnp.float32)

    def step(x, unused):
        return (jnp.sin(x),)

    table = [
        Row("step", step, step, arguments, wrt=(0,), donate=(0,)),
        Row("wide", step, step, arguments, mesh={"data": 4096}),
    ]
    monkeypatch.setattr(rows, "cases", lambda *_: [case for row in table for case in row.cases()])
    monkeypatch.setattr(timing, "SECONDS_A_ROUND", 1e-3)

    def run(*options):
        monkeypatch.setattr(sys, "argv", ["", "--no-contracts", f"--output={tmp_path}", *options])
        timing.main()
        return list(csv.DictReader(next(tmp_path.iterdir()).read_text().splitlines()))

    lines = run()
    assert {line["card"] for line in lines} == {jax.devices()[0].device_kind}
    assert [line["note"] for line in lines] == ["", "", "needs more devices"]
    assert all(float(line["speed-up"]) > 0 for line in lines[:2])
    assert {line["note"] for line in run("--minutes=0")} == {"out of time", "needs more devices"}
