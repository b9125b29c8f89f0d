import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from hypothesis import given
from hypothesis import strategies as st

import jaxreg

NAN, INF = float("nan"), float("inf")


def feed(stopper, metrics, train_metric=None):
    """The final state, with each evaluation's index as its parameters."""
    state = stopper.init(np.int32(-1))
    for index, metric in enumerate(metrics):
        state = stopper.update(state, float(metric), np.int32(index), train_metric=train_metric)
    return state


def summary(state):
    assert state.best_params == state.best_step
    return bool(state.should_stop), int(state.step), int(state.best_step)


@given(
    st.lists(st.sampled_from([0.0, 0.25, 0.5, 1.0, 2.0, NAN, INF, -INF]), min_size=6, max_size=12),
    st.integers(1, 3),
    st.sampled_from([0.0, 0.3]),
    st.integers(0, 2),
)
def test_matches_a_plain_loop(metrics, patience, min_delta, warmup):
    best, best_step, bad, seen = INF, None, 0, warmup
    for index, metric in list(enumerate(metrics))[warmup:]:
        seen += 1
        bad += 1
        if np.isfinite(metric) and metric < best - min_delta:
            best, best_step, bad = metric, index, 0
        if bad == patience:
            break
    for mode, sign in (("min", 1), ("max", -1)):
        stopper = jaxreg.early_stopping(patience, min_delta=min_delta, mode=mode, warmup=warmup)
        state = feed(stopper, sign * np.array(metrics))
        assert summary(state)[:2] == (bad == patience, seen)
        if best_step is not None:
            assert (state.best_step, state.best_metric) == (best_step, sign * best)


@pytest.mark.parametrize(
    ("stopper", "metrics", "expected"),
    [
        (jaxreg.early_stopping(2), [NAN, 1, 0.9, 0.8, 0.7, 0.6], (False, 6, 5)),
        (jaxreg.early_stopping(5), [1, 0.5, 0.9], (False, 3, 1)),
        (jaxreg.early_stopping(1), [1, 2, 0, 0], (True, 2, 0)),
        (jaxreg.early_stopping(0), [3, 2, 2, 0], (True, 3, 1)),
        (jaxreg.early_stopping(2), [NAN, NAN, 1], (True, 2, -1)),
        (jaxreg.early_stopping(1, warmup=5), [2, 1, 3], (False, 3, 1)),
        (jaxreg.early_stopping(1, warmup=1), [0, 3, 2, 4], (True, 4, 2)),
        (jaxreg.stop_after(3), [2, 1, 3, 0], (True, 3, 1)),
        (jaxreg.stop_when_converged(0.1), [3, 2, 1.95, 0], (True, 3, 2)),
        (jaxreg.stop_when_converged(0.1, patience=2), [3, 3, 2, 2, 2, 0], (True, 5, 2)),
        (jaxreg.stop_when_converged(0.1), [INF, INF, NAN, NAN], (False, 4, -1)),
        (jaxreg.stop_when_converged(0.1, relative=True), [0.02, 0.01, 100, 95, 0], (True, 4, 1)),
        (jaxreg.stop_when_converged(0.1, relative=True), [0, 0, 0], (True, 2, 0)),
        (jaxreg.stop_when_diverging(0.5, patience=2), [2, 1.2, 2, 2, 0], (True, 4, 1)),
        (jaxreg.stop_when_diverging(0.5, mode="max"), [2, 0.6, 0.4, 9], (True, 3, 0)),
        (jaxreg.stop_when_diverging(0.5), [1, NAN, 1], (True, 2, 0)),
        (jaxreg.stop_after(3) | jaxreg.early_stopping(9, mode="max"), [1, 3, 2, 4], (True, 3, 1)),
        (jaxreg.stop_after(9) | jaxreg.early_stopping(1), [1, 3, 2, 4], (True, 2, 0)),
        (jaxreg.stop_after(3) & jaxreg.early_stopping(1), [2, 3, 1, 4, 0], (True, 4, 2)),
    ],
)
def test_rules(stopper, metrics, expected):
    assert summary(feed(stopper, metrics, train_metric=1.0)) == expected


def test_runs_under_vmap_stop_on_their_own():
    def run(patience, curve):
        step = lambda w, index: (index, curve[index])  # noqa: E731
        return jaxreg.early_stopping(patience).run(step, jnp.int32(-1), 5)

    curves = np.float32([[3, 4, 0, 0, 0], [3, 4, 2, 1, 5]])
    runs = jax.jit(jax.vmap(run))(np.array([1, 2]), curves)
    assert runs.state.should_stop.tolist() == [True, False]
    assert runs.state.best_params.tolist() == [0, 3]
    assert runs.carry.tolist() == [1, 4]
    np.testing.assert_array_equal(runs.metrics, [[3, 4, NAN, NAN, NAN], curves[1]])


def test_a_compiled_loop_stops_computing():
    calls = []

    def step(w, index):
        jax.debug.callback(calls.append, index)
        return w, 1.0, 0.5

    train, validation = jaxreg.early_stopping(2).run(step, 0.0, 1000).curves()
    jax.effects_barrier()
    assert (len(calls), train.tolist(), validation.tolist()) == (3, [0.5] * 3, [1.0] * 3)


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit])
def test_the_snapshot_survives_donation(wrap):
    stopper, step = jaxreg.early_stopping(2), jax.jit(lambda w: w + 1, donate_argnums=0)
    params = jnp.zeros(3)
    first = wrap(stopper.init)(params)
    params = step(params)
    second = wrap(stopper.update)(first, 1.0, params)
    step(params)
    assert (first.best_params.tolist(), second.best_params.tolist()) == ([0] * 3, [1] * 3)


def test_an_nnx_snapshot_stays_as_it_was():
    rngs = nnx.Rngs(0)
    model = nnx.Sequential(nnx.BatchNorm(2, rngs=rngs), nnx.Dropout(0.5, rngs=rngs))
    stopper = jaxreg.early_stopping(2)
    first = stopper.init(nnx.state(model))
    second = stopper.update(first, 1.0, nnx.state(model))
    for state in (first, second):
        model.layers[0].mean[...] += 1
        nnx.update(model, state.best_params)
        assert model.layers[0].mean[...].tolist() == [0, 0]


@pytest.mark.parametrize(("mode", "sign"), [("min", 1), ("max", -1)])
def test_retraining(mode, sign):
    first = feed(jaxreg.early_stopping(1, mode=mode), sign * np.array([3, 2, 4]), sign * 1.0)
    metrics = sign * np.array([2, 3, 1.5, 1.0, 0.5])
    assert summary(feed(jaxreg.retraining(first, mode=mode), metrics)) == (True, 2, 1)
    assert summary(feed(jaxreg.retraining(first, until="loss", mode=mode), metrics)) == (True, 4, 3)


STOPPER = jaxreg.early_stopping(1)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: jaxreg.early_stopping(-1), ValueError, "patience must be at least 0"),
        (lambda: jaxreg.early_stopping(1.5), TypeError, "patience must be an integer"),
        (lambda: jaxreg.early_stopping(1, mode="auto"), ValueError, "mode must be one of"),
        (lambda: STOPPER | jaxreg.stop_after(1, mode="max"), ValueError, "same mode"),
        (lambda: STOPPER.update(1.0, STOPPER.init()), TypeError, "order of the arguments"),
        (lambda: STOPPER.update(STOPPER.init(), np.ones(2)), ValueError, r"metric\.mean\(\)"),
        (
            lambda: STOPPER.update(STOPPER.init({"w": 1.0}), 1.0),
            ValueError,
            "'w' has shape missing",
        ),
        (lambda: STOPPER.update(STOPPER.init(), {"w": 1.0}, 1.0), TypeError, "got a dict"),
        (lambda: STOPPER.run(lambda w, i: w, 0.0, 3), TypeError, "step must return"),
        (lambda: feed(jaxreg.stop_when_diverging(1.0), [1]), ValueError, "train_metric="),
        (lambda: jaxreg.retraining(STOPPER.init()), ValueError, "no best evaluation"),
        (lambda: jaxreg.retraining(feed(STOPPER, [1]), until="loss"), ValueError, "train_metric="),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
