import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from hypothesis import given
from hypothesis import strategies as st

import jaxreg

NAN, INF = float("nan"), float("inf")


def feed(stopper, metrics, train_metric=1.0):
    """The final state, with each evaluation's index as its parameters."""
    state = stopper.init(np.int32(-1))
    for index, metric in enumerate(metrics):
        state = stopper.update(state, float(metric), np.int32(index), train_metric=train_metric)
    return jax.device_get(state)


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
    assert summary(feed(stopper, metrics)) == expected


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


@pytest.mark.parametrize("split", ["vmap", "shard_map"])
def test_runs_that_are_split_over_a_mesh_stop_on_their_own(split):
    def run(target):
        step = lambda w, _: (w + 1, (w - target) ** 2)  # noqa: E731
        return jaxreg.early_stopping(2).run(step, 0.0, 9).state.step

    with jax.set_mesh(jax.make_mesh((2,), ("d",), (jax.sharding.AxisType.Explicit,))):
        runs = jax.vmap(run)
        runs = jax.shard_map(runs, out_specs=jax.P("d")) if split == "shard_map" else runs
        steps = jax.jit(runs)(jax.device_put(np.float32([0, 1, 2, 3]), jax.P("d")))
    assert steps.tolist() == [3, 4, 5, 6]


def test_a_step_that_changes_its_carry_in_place_stops_too():
    def step(carry, _):
        carry["w"] += 1
        return carry, 1.0

    run = jax.vmap(lambda budget: jaxreg.stop_after(budget).run(step, {"w": 0.0}, 9).carry["w"])
    assert jax.jit(run)(np.array([2, 4])).tolist() == [2, 4]


def test_a_step_under_vmap_does_not_touch_the_whole_curves():
    """A choice between old and new curves at each step would make the loop quadratic."""
    run = jax.vmap(jax.vmap(lambda w: jaxreg.early_stopping(2).run(lambda w, _: (w, w), w, 1009)))
    program = jax.jit(run).lower(np.ones((2, 3))).as_text()
    assert "x1009xf32" in program
    assert not re.search(r"select.*x1009xf32", program)


def test_the_loop_has_a_forward_derivative():
    def best(rate):
        return jaxreg.stop_after(3).run(lambda w, _: (w * rate, w), 1.0, 9).state.best_params

    assert jax.jit(jax.jacfwd(best))(0.5) == 3 * 0.5**2


def test_a_traced_count_that_would_be_refused_stops_with_nan():
    @jax.jit
    def run(budget, warmup):
        stopper = jaxreg.stop_after(budget) & jaxreg.early_stopping(5, warmup=warmup)
        return stopper.run(lambda w, _: (w, w), 1.0, 3).state

    for bad in (-1.0, 2.5, NAN):
        for state in jax.device_get([run(bad, 2.0), run(2.0, bad)]):
            assert np.isnan([state.best_metric, state.best_params]).all()
            assert (state.should_stop, state.best_step) == (True, -1)
    assert float(run(2.0, 2.0).best_metric) == 1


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


PLACES = {
    "device": jaxreg.early_stopping(2),
    "device, in place": jaxreg.stop_after(9) | jaxreg.early_stopping(2).in_place(),
    "host": jaxreg.stop_after(9) | jaxreg.early_stopping(2).on_host(),
    "host, in place": jaxreg.early_stopping(2).on_host().in_place(),
}


@pytest.mark.parametrize("place", PLACES)
def test_snapshots_of_a_numpy_array_that_changes_and_when_to_save(place):
    stopper, weights = PLACES[place], np.zeros(1_000_000, np.float32)
    for _ in range(1 if "host" in place else 3):  # A late read is a race, which one run may win.
        weights[:] = 0
        states = [stopper.init(weights)]
        for loss in (0.9, 0.5, 0.6, 0.7, 0.1):
            weights += 1
            states.append(stopper.update(states[-1], loss, weights))
        assert (np.asarray(states[-1].best_params) == 2).all()
        assert "in place" in place or not np.asarray(states[0].best_params).any()
    assert [bool(state.improved) for state in states] == [False, True, True, False, False, False]
    assert isinstance(states[-1].best_params, np.ndarray) == ("host" in place)


@pytest.mark.parametrize(("place", "models"), [*zip(PLACES, [3, 2, 1, 1], strict=True)])
def test_the_models_on_the_device_while_the_last_state_is_held(place, models):
    earlier = {id(array): array for array in jax.live_arrays()}
    stopper, model = PLACES[place], jax.device_put(np.ones(1_000_000, np.float32))
    first = stopper.init(model)
    second = stopper.update(first, 1.0, model)
    new = [array for array in jax.live_arrays() if id(array) not in earlier]
    assert len({x.unsafe_buffer_pointer() for x in new if x.shape == model.shape}) == models
    assert (second.best_params is first.best_params) == (place == "host, in place")


@pytest.mark.parametrize("place", ["device", "host"])
def test_an_nnx_snapshot_stays_as_it_was(place):
    model = nnx.Dict(mean=nnx.BatchStat(jnp.zeros(2)), key=nnx.RngKey(jax.random.key(0)))
    stopper = PLACES[place]
    first = stopper.init(nnx.state(model))
    second = stopper.update(first, 1.0, nnx.state(model))
    for state in (first, second):
        model.mean.set_value(jnp.ones(2))
        nnx.update(model, state.best_params)
        assert model.mean[...].tolist() == [0, 0]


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
        (lambda: STOPPER.on_host().run(lambda w, i: (w, w), 0.0, 3), ValueError, "Python loop"),
        (lambda: STOPPER.run(lambda w, i: w, 0.0, 3), TypeError, "step must return"),
        (lambda: feed(jaxreg.stop_when_diverging(1.0), [1], None), ValueError, "train_metric="),
        (lambda: jaxreg.retraining(STOPPER.init()), ValueError, "no best evaluation"),
        (
            lambda: jaxreg.retraining(feed(STOPPER, [1], None), until="loss"),
            ValueError,
            "train_metric=",
        ),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
