"""The pure functions on an Equinox model, whose leaves include functions."""

import equinox as eqx
import jax
import numpy as np
import optax
import pytest

import jaxreg
from jaxreg import optim

KEY = jax.random.key(0)
X = np.random.default_rng(0).normal(size=(64, 3)).astype(np.float32)


@pytest.fixture(scope="module")
def model():
    return eqx.filter_jit(eqx.nn.MLP)(3, 1, 16, 1, key=KEY)


def test_penalties_reach_the_weights_and_not_the_biases(model):
    weights = [np.asarray(layer.weight, np.float64) for layer in model.layers]

    @eqx.filter_jit
    def results(model):
        emptied = jaxreg.l1(1.0).prox(model, 10.0)
        penalties = jaxreg.l1(0.5), jaxreg.group_lasso(1.0), jaxreg.tie(1.0, model)
        return [p(model) for p in penalties], jaxreg.sparsity(emptied).fraction, emptied(X[0])

    values, fraction, output = results(model)
    # Equinox stores a weight as [outputs, inputs], so a unit is a row.
    rows = sum(np.linalg.norm(w, axis=1).sum() for w in weights)
    np.testing.assert_allclose(values, [sum(np.abs(w).sum() for w in weights) / 2, rows, 0], 1e-6)
    assert (fraction, output) == (1, model.layers[1].bias)


def test_drop_connect_gives_a_model_that_runs(model):
    dropped = eqx.filter_jit(jaxreg.drop_connect)(KEY, model, 0.5)
    assert set(np.unique(dropped.layers[0].weight / model.layers[0].weight)) == {0, 2}
    np.testing.assert_array_equal(dropped.layers[0].bias, model.layers[0].bias)
    assert np.isfinite(eqx.filter_jit(dropped)(X[0])).all()


@pytest.mark.slow
def test_training_prunes_the_unused_inputs_and_keeps_the_best_model(model):
    params, static = eqx.partition(model, eqx.is_array)
    tx = optax.chain(optim.proximal_adam(0.02, jaxreg.l1(0.01)), optim.max_norm(3.0))

    def loss(params):
        return ((jax.vmap(eqx.combine(params, static))(X)[:, 0] - X[:, 0]) ** 2).mean()

    def step(carry, _):
        updates, state = tx.update(jax.grad(loss)(carry[0]), carry[1], carry[0])
        params = optax.apply_updates(carry[0], updates)
        return (params, state), loss(params) + jaxreg.l1(0.01)(params)

    run = jaxreg.early_stopping(50).run(step, (params, tx.init(params)), 500, params=lambda c: c[0])
    best = eqx.combine(run.state.best_params, static)
    assert loss(run.state.best_params) < 0.01
    assert not best.layers[0].weight[:, 1:].any()


def test_a_whole_model_as_the_snapshot_is_refused_with_the_fix(model):
    with pytest.raises(TypeError, match=r"params must hold only arrays.*activation.*eqx.filter"):
        jaxreg.early_stopping(2).init(model)
