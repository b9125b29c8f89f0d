import jax
import numpy as np
import optax
import pytest
from flax import linen as nn
from flax import nnx
from hypothesis import given
from hypothesis import strategies as st

import jaxreg
from jaxreg import select

W, REFERENCE = np.random.default_rng(0).normal(size=(2, 5, 4))
CASES = {
    "l1": (jaxreg.l1(0.3), lambda w: 0.3 * np.abs(w).sum()),
    "l2": (jaxreg.l2(0.3), lambda w: 0.15 * (w**2).sum()),
    "elastic_net": (
        jaxreg.elastic_net(2.0, 0.25),
        lambda w: 0.5 * np.abs(w).sum() + 0.75 * (w**2).sum(),
    ),
    "columns": (jaxreg.group_lasso(0.3), lambda w: 0.3 * np.linalg.norm(w, axis=0).sum()),
    "rows": (jaxreg.group_lasso(0.3, axis=0), lambda w: 0.3 * np.linalg.norm(w, axis=1).sum()),
    "like terms": (
        sum(jaxreg.l1(s) + jaxreg.group_lasso(s) for s in (0.1, 0.2)),
        lambda w: 0.3 * (np.abs(w).sum() + np.linalg.norm(w, axis=0).sum()),
    ),
    "tie": (jaxreg.tie(0.3, REFERENCE), lambda w: 0.15 * ((w - REFERENCE) ** 2).sum()),
}


@pytest.mark.parametrize("name", CASES)
def test_value_and_gradient_match_numpy(name):
    penalty, oracle = CASES[name]
    value, gradient = jax.device_get(jax.jit(jax.value_and_grad(penalty))(W))
    steps = 1e-6 * np.eye(W.size).reshape(-1, *W.shape)
    differences = [(oracle(W + step) - oracle(W - step)) / 2e-6 for step in steps]
    assert value == pytest.approx(oracle(W), rel=1e-5)
    np.testing.assert_allclose(gradient.ravel(), differences, atol=1e-5)


@pytest.mark.parametrize("penalty", [jaxreg.l1(1.0), jaxreg.group_lasso(1.0)], ids=repr)
def test_derivatives_at_zero_are_zero(penalty):
    derivatives = jax.jit(lambda w: [d(penalty)(w) for d in (jax.grad, jax.jacfwd, jax.hessian)])
    assert not any(np.any(each) for each in jax.device_get(derivatives(np.zeros((2, 2)))))


@jax.jit
def prox_of_sum(strengths, w, step):
    a, b, c, d = strengths
    total = jaxreg.l1(a) + jaxreg.l2(b) + jaxreg.group_lasso(c) + jaxreg.tie(d, REFERENCE)
    return total.prox(w, step)


@given(st.tuples(*[st.sampled_from([0.0, 0.2, 0.7, 2.0])] * 4), st.sampled_from([0.1, 1.0, 3.0]))
def test_prox_of_any_sum_meets_the_optimality_conditions(strengths, step):
    a, b, c, d = strengths
    x = np.asarray(prox_of_sum(strengths, W, step), np.float64)
    pull = (W - x) / step - b * x - d * (x - REFERENCE)
    for column, force in zip(x.T, pull.T, strict=True):
        on = column != 0
        if on.any():
            expected = a * np.sign(column) + c * column / np.linalg.norm(column)
            np.testing.assert_allclose(force[on], expected[on], atol=1e-4)
            assert (np.abs(force[~on]) <= a + 1e-4).all()
        else:
            assert np.linalg.norm(np.maximum(np.abs(force) - a, 0)) <= c + 1e-4


def test_prox_with_no_step_or_no_strength_is_the_identity():
    np.testing.assert_allclose(prox_of_sum((1.0,) * 4, W, 0.0), W, rtol=2e-7)
    np.testing.assert_allclose(prox_of_sum((0.0,) * 4, W, 1.0), W, rtol=2e-7)


def test_prox_refuses_overlapping_groups_only():
    params = {"a": W, "b": W}
    with pytest.raises(ValueError, match=r"no exact proximal map.*'a'"):
        (jaxreg.group_lasso(1.0) + jaxreg.group_lasso(1.0, axis=0)).prox(params, 1.0)
    apart = jaxreg.group_lasso(9.0, select={"a": True, "b": False}) + jaxreg.group_lasso(
        9.0, axis=0, select=select.matching("b")
    )
    assert not np.any(jax.tree.leaves(jax.jit(apart.prox)(params, 1.0)))


def test_groups_over_several_axes():
    stacked = np.stack([W, REFERENCE])
    value = jax.jit(jaxreg.group_lasso(1.0, axis=(0, -1)))(stacked)
    assert value == pytest.approx(np.linalg.norm(stacked, axis=1).sum())


def test_complex_weights_are_penalized_by_modulus():
    w = np.array([3 + 4j, 0], np.complex64)
    penalty = jaxreg.l1(1.0) + jaxreg.l2(1.0)
    value, shrunk = jax.jit(lambda w: (penalty(w), penalty.prox(w, 1.0)))(w)
    assert value == pytest.approx(17.5)
    np.testing.assert_allclose(shrunk, [0.4 * (3 + 4j), 0], rtol=1e-6)


def test_half_floats_do_not_overflow():
    assert jax.jit(jaxreg.l2(2.0))(np.full(4, 300, np.float16)) == 360_000


def test_attention_biases_are_untouched():
    x = np.ones((1, 2, 4))
    shapes = jax.eval_shape(lambda: nn.MultiHeadAttention(2).init(jax.random.key(0), x))
    params = jax.tree.map(lambda leaf: np.ones(leaf.shape), shapes)
    assert jax.jit(jaxreg.l1(1.0))(params) == 4 * 16


def test_penalty_is_a_pytree_that_can_be_swept():
    stacked = jax.tree.map(lambda *s: np.float32(s), jaxreg.l1(1.0), jaxreg.l1(2.0))
    np.testing.assert_allclose(jax.jit(jax.vmap(lambda p: p(np.ones(3))))(stacked), [3, 6])


def test_sums_scales_and_schedules():
    penalty = np.float32(2) * sum([jaxreg.l1(optax.linear_schedule(0, 1, 4)), jaxreg.l2(1.0)])
    assert jax.jit(lambda step: penalty.at(step)(np.ones(2)))(1) == 3
    with pytest.raises(ValueError, match=r"penalty\.at\(step\)"):
        penalty(W)


def test_tie_pairs_by_path_and_outlives_its_source():
    values = {"kernel": np.ones((2, 2)), "bias": np.zeros(2)}
    model = nnx.Dict({name: nnx.Param(jax.device_put(value)) for name, value in values.items()})
    penalty = jaxreg.tie(2.0, nnx.state(model))
    model.kernel.get_value().delete()
    assert penalty({"kernel": np.full((2, 2), 4.0), "bias": np.ones(2)}) == 4 * 9 + 2


def test_tie_copies_a_numpy_array_before_it_returns():
    reference = np.zeros(3, np.float32)
    penalty = jaxreg.tie(2.0, reference)
    reference += 1
    assert jax.jit(penalty)(np.zeros(3)) == 0


def test_tie_keeps_all_of_a_reference_that_its_selector_cannot_judge():
    penalty = jaxreg.tie(2.0, {"w": W, "old_head": W}, select={"w": True, "head": False})
    assert jax.jit(penalty)({"w": W + 1, "head": W}) == pytest.approx(W.size)


def test_traced_factors_that_would_be_refused_give_nan():
    def values(bad):
        penalties = bad * jaxreg.l2(1.0), jaxreg.elastic_net(1.0, 1 - bad), jaxreg.l1(lambda _: bad)
        return [penalty.at(0)(W) for penalty in penalties]

    assert np.isnan(jax.jit(values)(-0.5)).all()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: jaxreg.elastic_net(1.0, 1.5), ValueError, "l1_ratio must be in"),
        (lambda: jaxreg.l2({"w": W}), TypeError, "strength must be a real number"),
        (lambda: jaxreg.l2(jaxreg.l1(1.0)), TypeError, "strength must be a real number"),
        (lambda: jaxreg.l2(W), ValueError, "strength must be one number"),
        (lambda: jaxreg.group_lasso(1.0, axis=2)({"w": W}), ValueError, "leaf 'w', axis"),
        (lambda: jaxreg.l1(1.0)({"bias": W}), ValueError, "matches no floating-point leaf"),
        (lambda: 1.0 + jaxreg.l1(1.0), TypeError, r"loss \+ penalty\(params\)"),
        (lambda: -1 * jaxreg.l1(1.0), ValueError, "factor"),
        (lambda: jaxreg.tie(1.0, {"v": W})({"w": W}), ValueError, "no such leaf"),
        (lambda: jaxreg.tie(1.0, {"w": W[:1]})({"w": W}), ValueError, r"shape \(1, 4\) there"),
        (lambda: jaxreg.tie(1.0, {}), ValueError, "reference must be"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
