import chex
import flax.serialization
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx

import jaxreg
from jaxreg import optim, select
from tests.optim.train import assert_train_alike

RNG = np.random.default_rng(0)
PARAMS = {"kernel": np.float32(RNG.normal(size=(3, 2))), "bias": np.float32(RNG.normal(size=2))}
REFERENCE = jax.tree.map(np.cos, PARAMS)
MASK = {"kernel": True, "bias": False}


def loss(params):
    return jnp.sin(params["kernel"]).sum() + (params["bias"] ** 2).sum()


def assert_trains_alike(ours, theirs, their_loss=loss):
    assert_train_alike(ours, theirs, loss, PARAMS, 6, their_loss)


def test_first_in_a_chain_equals_the_penalty_in_the_loss():
    penalty = jaxreg.elastic_net(0.3) + jaxreg.group_lasso(0.2) + jaxreg.tie(0.5, REFERENCE)
    ours = optax.chain(optim.add_penalty(penalty), optax.adam(0.1))
    assert_trains_alike(ours, optax.adam(0.1), lambda params: loss(params) + penalty(params))


def test_after_the_moments_equals_adamw():
    decay = optim.add_penalty(jaxreg.l2(0.3))
    ours = optax.chain(optax.scale_by_adam(), decay, optax.scale_by_learning_rate(0.1))
    assert_trains_alike(ours, optax.adamw(0.1, weight_decay=0.3, mask=MASK))


def test_schedules_count_optimizer_steps():
    schedule = optax.linear_schedule(0.0, 1.0, 4)
    decays = optim.add_penalty(jaxreg.l2(schedule)), optax.add_decayed_weights(schedule, MASK)
    assert_trains_alike(
        *(optax.MultiSteps(optax.chain(decay, optax.sgd(0.1)), 2) for decay in decays)
    )


def factory(learning_rate, penalty):
    return optax.chain(optim.add_penalty(penalty + jaxreg.l1(0.1)), optax.sgd(learning_rate))


def test_inject_hyperparams_does_not_take_a_penalty_for_a_schedule():
    penalty = jaxreg.l2(optax.linear_schedule(0.0, 1.0, 4)) + jaxreg.tie(0.5, REFERENCE)
    injected = optax.inject_hyperparams(factory)(0.1, penalty)

    def update(updates, state, params):
        """Takes each step from a state that has been through a checkpoint's layout."""
        stored = flax.serialization.to_state_dict(state)
        assert stored["hyperparams"]["penalty"] == {}
        assert list(stored["hyperparams_states"]["penalty"]) == ["count"]
        return injected.update(updates, flax.serialization.from_state_dict(state, stored), params)

    assert_trains_alike(optax.GradientTransformation(injected.init, update), factory(0.1, penalty))


def test_an_injected_strength_can_be_changed():
    tx = optax.inject_hyperparams(lambda strength: optim.add_penalty(jaxreg.l2(strength)))(0.1)
    state = tx.init(PARAMS)
    state.hyperparams["strength"] = 2.0
    updates, _ = jax.jit(tx.update)(PARAMS, state, PARAMS)
    np.testing.assert_allclose(updates["kernel"], 3 * PARAMS["kernel"], rtol=1e-6)


def test_partition():
    penalty = jaxreg.tie(1.0, REFERENCE, select=select.everything - select.matching("kernel"))
    parts = {"a": optim.add_penalty(jaxreg.l2(1.0)), "b": optim.add_penalty(penalty)}
    tx = optax.partition(parts, {"kernel": "a", "bias": "b"})
    updates, _ = jax.jit(tx.update)(PARAMS, tx.init(PARAMS), PARAMS)
    expected = {"kernel": 2 * PARAMS["kernel"], "bias": 2 * PARAMS["bias"] - REFERENCE["bias"]}
    chex.assert_trees_all_close(updates, expected, atol=1e-6)


def test_nnx_optimizer():
    model = nnx.Dict({name: nnx.Param(jax.device_put(value)) for name, value in PARAMS.items()})
    start = np.array(model.kernel[...])
    penalty = jaxreg.l2(1.0) + jaxreg.tie(2.0, nnx.state(model), select=select.weights)
    optimizer = nnx.Optimizer(model, factory(0.1, penalty), wrt=nnx.Param)
    step = nnx.jit(lambda m, o: o.update(m, nnx.grad(lambda m: m.bias[...].sum())(m)))
    expected = start
    for _ in range(2):
        step(model, optimizer)
        expected = expected - 0.1 * (3 * expected - 2 * start + 0.1 * np.sign(expected))
    np.testing.assert_allclose(model.kernel[...], expected, atol=1e-6)
    np.testing.assert_allclose(model.bias[...], PARAMS["bias"] - 0.2, atol=1e-6)


def test_the_reference_is_an_argument_and_survives_donation():
    params = jnp.asarray(RNG.normal(size=(64, 64)))
    tx = optim.add_penalty(jaxreg.tie(1.0, params))
    step = jax.jit(lambda p, state: tx.update(p, state, p), donate_argnums=(0, 1))
    assert len(step.lower(params, tx.init(params)).as_text()) < params.size
    for _ in range(2):
        params, _ = step(params, tx.init(params))


def test_one_copy_of_the_tied_leaves_is_left_on_the_device():
    def held():
        return sum(array.size for array in jax.live_arrays() if array.shape in ((7, 13), (13,)))

    params = {"kernel": jnp.ones((7, 13)), "bias": jnp.ones(13)}
    before = held()
    penalty = jaxreg.tie(1.0, params, select=select.weights - select.matching("bias"))
    assert held() - before == 7 * 13
    state = optim.add_penalty(penalty).init(params)
    assert held() - before == 7 * 13
    state.references[0]["kernel"].delete()
    assert penalty(params | {"kernel": params["kernel"] + 2}) == 2 * 7 * 13


def test_the_reference_may_be_the_starting_point_or_only_shapes():
    expected = optim.add_penalty(jaxreg.tie(1.0, REFERENCE)).init(PARAMS)
    chex.assert_trees_all_equal(optim.add_penalty(jaxreg.tie(1.0)).init(REFERENCE), expected)
    abstract = jaxreg.tie(1.0, jax.eval_shape(lambda: REFERENCE))
    tx = optim.add_penalty(abstract)
    chex.assert_trees_all_equal_shapes_and_dtypes(jax.eval_shape(tx.init, PARAMS), expected)
    assert np.isnan(tx.init(PARAMS).references[0]["kernel"]).all()
    updates, _ = jax.jit(tx.update)(REFERENCE, expected, PARAMS)
    chex.assert_trees_all_close(updates, PARAMS, atol=1e-6)
    for penalty in abstract, jaxreg.tie(1.0):
        with pytest.raises(ValueError, match="holds no values"):
            penalty(PARAMS)


@pytest.mark.parametrize("kind", ["Auto", "Explicit"])
@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit])
def test_the_reference_is_sharded_like_its_weights(wrap, kind):
    with jax.set_mesh(jax.make_mesh((2,), ("d",), (getattr(jax.sharding.AxisType, kind),))):
        params = jax.device_put(REFERENCE["kernel"], jax.P(None, "d"))
        [held] = wrap(optim.add_penalty(jaxreg.tie(1.0, PARAMS["kernel"])).init)(params).references
    assert held.addressable_shards[0].data.shape == (3, 1)
    np.testing.assert_array_equal(held, PARAMS["kernel"])


def test_tree_map_params_finds_the_reference():
    tx = optim.add_penalty(jaxreg.tie(1.0, REFERENCE))
    state = optax.tree_map_params(tx, jnp.shape, tx.init(PARAMS))
    assert state.references == ({"kernel": (3, 2), "bias": (2,)},)


def test_bad_input():
    with pytest.raises(TypeError, match=r"penalty must be a Penalty, got 0\.1"):
        optim.add_penalty(0.1)
    tx = optim.add_penalty(jaxreg.l2(0.1))
    with pytest.raises(ValueError, match="params is None"):
        tx.update(PARAMS, tx.init(PARAMS))
