"""Contracts 1 to 8 of docs/contracts.md, each over every public name that it applies to."""

import functools
import importlib
import inspect
import pkgutil
import re
from pathlib import Path

import chex
import flax.serialization
import jax
import jax.numpy as jnp
import numpy as np
import orbax.checkpoint as ocp
import pytest
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import jaxreg
from tests.contracts import rows
from tests.contracts.row import fingerprint, sampled
from tests.programs import collectives, narrow_arithmetic, wide_integers

ROWS = [
    row
    for module in pkgutil.iter_modules(rows.__path__)
    for row in importlib.import_module(f"{rows.__name__}.{module.name}").ROWS
]

RETRACE = jax.make_user_context()


def contract(number, applies=lambda row: True, *, costly=False):
    chosen = [row for row in ROWS if number not in row.exempt and applies(row)]
    cases = [sampled(row.name, row) if costly else pytest.param(row, id=row.name) for row in chosen]
    return pytest.mark.parametrize("row", cases)


def is_random(row):
    return row.golden is not None


def main_output(row):
    return lambda key, x: jax.tree.leaves(row.call(key, x, row.knob))[0]


@functools.cache
def jitted(row):
    """One for each row, so that the contracts share what it compiles."""
    return jax.jit(main_output(row))


def assert_close(actual, expected, tolerance=2e-4):
    for a, b in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        a, b = np.asarray(a, np.float64), np.asarray(b, np.float64)
        scale = np.abs(b[np.isfinite(b)]).max(initial=1)
        np.testing.assert_allclose(a, b, rtol=0, atol=tolerance * scale, equal_nan=False)


def test_every_public_name_has_a_row():
    modules = [jaxreg] + [
        importlib.import_module(f"jaxreg.{module.name}")
        for module in pkgutil.iter_modules(jaxreg.__path__)
        if not module.name.startswith("_")
    ]
    exported = {id(getattr(jaxreg, name)) for name in jaxreg.__all__}
    public = {
        f"{module.__name__}.{name}".removeprefix("jaxreg.")
        for module in modules
        for name in module.__all__
        if not inspect.ismodule(value := getattr(module, name))
        and (module is jaxreg or id(value) not in exported)
    }
    assert public == {row.name.partition("[")[0] for row in ROWS}


@contract(1, costly=True)
def test_1_same_result_under_transformations(row):
    f, x = main_output(row), row.input()
    keys = jax.random.split(jax.random.key(0))
    expected = np.stack([jitted(row)(key, x) for key in keys])
    assert is_random(row) != np.array_equal(expected[0], expected[1])

    @jax.jit
    def transformed(keys, xs):
        _, scanned = jax.lax.scan(
            lambda _, pair: (None, jax.checkpoint(f)(*pair)), None, (keys, xs)
        )
        return jax.vmap(f)(keys, xs), scanned

    assert_close(f(keys[0], x), expected[0])
    assert_close(transformed(keys, np.stack([x, x])), (expected, expected))


@contract(1, costly=True)
def test_1_derivatives_match_finite_differences(row):
    f, x, step = main_output(row), row.input(np.float64), 1e-7
    direction = np.cos(np.arange(x.size)).reshape(x.shape)

    @jax.jit
    def derivatives(key, x, direction):
        def loss(x):
            return jnp.sin(3 * f(key, x)).sum()

        both = jax.value_and_grad(jax.checkpoint(loss))
        return jax.jvp(both, (x,), (direction,))

    with jax.enable_x64():
        below, here, above = (
            jax.device_get(derivatives(jax.random.key(0), x + shift * direction, direction))
            for shift in (-step, 0, step)
        )
    (_, gradient), (forward, curvature) = here
    assert_close(forward, np.vdot(gradient, direction), 1e-5)
    assert np.isfinite(curvature).all()
    if not row.surrogate:
        slopes = jax.tree.map(lambda a, b: (a - b) / (2 * step), above[0], below[0])
        assert_close((forward, curvature), slopes, 1e-4)


@contract(2, lambda row: row.knob is not None or row.flag, costly=True)
def test_2_knobs_and_flags_may_be_traced_and_bad_ones_give_nan(row):
    key, x = jax.random.key(0), row.input()
    flags = [{row.flag: False}, {row.flag: True}] if row.flag else [{}]
    traced = jax.jit(lambda knob, flag: row.call(key, x, knob, **flag))
    expected = jax.jit(lambda x: [row.call(key, x, row.knob, **flag) for flag in flags])(x)
    assert_close([traced(row.knob, flag) for flag in flags], expected)
    for knob in (*row.bad_knobs, np.nan) if row.knob is not None else ():
        assert np.isnan(jax.tree.leaves(traced(float(knob), flags[0]))[0]).any(), knob
    if row.knob is not None:
        sweep = jax.jit(jax.vmap(lambda knob: row.call(key, x, knob, **flags[0])))
        swept = sweep(np.float32([row.knob, row.knob / 2]))
        assert_close(jax.tree.map(lambda leaf: np.asarray(leaf)[0], swept), expected[0])
        assert any(not np.array_equal(*np.asarray(leaf)) for leaf in jax.tree.leaves(swept))


@contract(2, lambda row: row.knob is not None)
def test_2_known_knobs_are_validated(row):
    for knob in (*row.bad_knobs, float("nan")):
        for kind in (float, np.float32):
            with pytest.raises(ValueError, match=r"must be .*got"):
                row.call(jax.random.key(0), row.input(), kind(knob))


@contract(3, costly=True)
def test_3_dtypes_under_strict_promotion(row):
    for dtype in (jnp.float16, jnp.bfloat16, jnp.float32, jnp.float64):
        with (
            jax.enable_x64(dtype == jnp.float64),
            jax.numpy_rank_promotion("raise"),
            jax.numpy_dtype_promotion("strict"),
        ):
            knobs = {"knob": np.float32(row.knob)} if row.knob is not None else {}

            def call(key, x, knob=row.knob):
                return jax.tree.leaves(row.call(key, x, knob))[0]

            for traced in ({}, knobs):
                result = jax.eval_shape(call, jax.random.key(0), row.input(dtype), **traced)
                widened = row.widens and dtype != jnp.float64
                assert result.dtype == (jnp.float32 if widened else dtype)


@contract(3)
def test_3_narrow_floats_are_computed_wide(row):
    """XLA's CPU back end widens on its own, so that no result here could show a narrow sum."""
    jaxpr = jax.make_jaxpr(main_output(row))(jax.random.key(0), row.input(jnp.bfloat16))
    assert {name for name, _ in narrow_arithmetic(jaxpr.jaxpr)} <= set(row.narrow), [
        *narrow_arithmetic(jaxpr.jaxpr)
    ]


@contract(3, costly=True)
def test_3_narrow_floats_give_the_same_result(row):
    f, key, x = jitted(row), jax.random.key(0), row.input(jnp.bfloat16)
    assert_close(f(key, x), f(key, x.astype(np.float32)), 2e-2)


@contract(4, is_random, costly=True)
def test_4_keys_of_any_style(row):
    f, x = jitted(row), row.input()
    np.testing.assert_array_equal(f(jax.random.PRNGKey(7), x), f(jax.random.key(7), x))
    first, second = (f(jax.random.key(seed, impl="rbg"), x) for seed in (1, 2))
    assert not np.array_equal(first, second)


@contract(5, is_random)
def test_5_golden_values(row):
    output = jitted(row)(jax.random.key(0), row.input())
    assert fingerprint(output) == pytest.approx(row.golden, abs=2e-3)


@pytest.mark.slow
@contract(7)
def test_7_hints_for_the_cpu_change_no_value(row, monkeypatch):
    """Runs, on this machine, the plain formulas that an accelerator is given."""
    f, key, x = main_output(row), jax.random.key(0), row.input()

    def step(key, x):
        y, pull = jax.vjp(lambda x: f(key, x), x)
        return y, pull(y)

    hinted = jax.jit(step).trace(key, x)
    if "platform_index" not in str(hinted.jaxpr):
        return
    expected = hinted.lower().compile()(key, x)
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda *args, default, **_: default(*args))
    with RETRACE("plain"):
        plain = jax.jit(step).trace(key, x)
        assert "platform_index" not in str(plain.jaxpr)
        assert_close(plain.lower().compile()(key, x), expected)


@contract(6, costly=True)
@pytest.mark.parametrize("axis_type", [AxisType.Auto, AxisType.Explicit], ids=lambda t: t.name)
def test_6_sharded_input(row, axis_type):
    f, key, x = main_output(row), jax.random.key(0), row.input()
    expected = jitted(row)(key, x)
    mesh = jax.make_mesh((2, 2), ("a", "b"), (axis_type,) * 2, devices=jax.devices("cpu"))
    sharding = NamedSharding(mesh, P(*row.spec))
    with jax.set_mesh(mesh):
        arguments = jax.random.key(0), jax.device_put(x, sharding)
        compiled = jax.jit(f).lower(*arguments).compile()
        result = compiled(*arguments)
        jax.eval_shape(jax.grad(lambda key, x: f(key, x).sum(), 1), *arguments)
    assert_close(result, expected)
    if row.keeps_sharding:
        kept = NamedSharding(mesh, P(*row.spec[: result.ndim]))
        assert result.sharding.is_equivalent_to(kept, result.ndim)
    if row.collectives is not None:
        assert len(collectives(compiled)) <= row.collectives


@contract(7, costly=True)
def test_7_lowers_for_accelerators(row):
    f = main_output(row)
    step = jax.jit(jax.value_and_grad(lambda key, x: f(key, x).sum(), 1))
    exported = jax.export.export(step, platforms=("tpu", "cuda"))(jax.random.key(0), row.input())
    assert "callback" not in exported.mlir_module()
    # These draw rows with jax.random, whose counters are 64-bit. None is part of a training step.
    if not re.search("bootstrap|bagging|boosting|validation", row.name):
        assert wide_integers(exported) == []


@contract(8, lambda row: row.state)
def test_8_states_round_trip(row, tmp_path):
    state = row.state()
    assert all(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(state))
    blank = jax.tree.map(jnp.zeros_like, state)
    restored = flax.serialization.from_bytes(blank, flax.serialization.to_bytes(state))
    chex.assert_trees_all_equal(restored, state)
    with ocp.StandardCheckpointer() as checkpointer:
        checkpointer.save(tmp_path / "state", state)
        checkpointer.wait_until_finished()
        chex.assert_trees_all_equal(checkpointer.restore(tmp_path / "state", blank), state)


@contract(8, lambda row: row.state)
def test_8_released_states_still_open(row):
    """A new state adds its file: `flax.serialization.to_bytes(row.state())`. None is rewritten."""
    stored = (Path(__file__).parent / "stored" / f"{row.name}.msgpack").read_bytes()
    state = row.state()
    restored = flax.serialization.from_bytes(state, stored)
    chex.assert_trees_all_equal_shapes_and_dtypes(restored, state)
    chex.assert_trees_all_equal(
        flax.serialization.to_state_dict(restored), flax.serialization.msgpack_restore(stored)
    )
