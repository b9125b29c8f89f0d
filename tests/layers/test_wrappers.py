"""DropConnect and VariationalRNN, which reach inside other layers."""

import functools

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import jaxreg
from jaxreg import linen as L
from jaxreg import nnx as N
from jaxreg import select
from jaxreg._core import leaves
from tests.layers.common import CELL_INIT, variables_of

KEY = jax.random.key(0)
X = np.random.default_rng(0).normal(size=(1, 6, 16)).astype(np.float32)
RECURRENT = select.weights & select.matching("*h?/*", "*dense_h/*")


def zero_rows(gradient):
    """For each recurrent kernel, the hidden units that never reached it."""
    picks = leaves.flatten(select.mask(RECURRENT, gradient))
    return [
        ~np.asarray(leaf).any(1)
        for leaf, (_, pick) in zip(jax.tree.leaves(gradient), picks, strict=True)
        if pick
    ]


def with_gradient(f, x):
    """`f(x)`, and the gradient of the sum of the sines of its results, as NumPy arrays."""

    def loss(x):
        y = f(x)
        return sum(jnp.sin(leaf).sum() for leaf in jax.tree.leaves(y)), y

    return jax.device_get(jax.jit(jax.grad(loss, has_aux=True))(x))[::-1]


def nets(make, wrap):
    """The layer in each of the two ways that Linen can hold it."""

    class Compact(nn.Module):
        @nn.compact
        def __call__(self, x):
            return wrap(make())(x)

    class Setup(nn.Module):
        def setup(self):
            self.inner = wrap(make())

        def __call__(self, x):
            return self.inner(x)

    return Compact(), Setup()


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.Dense(16),
        lambda: nn.RNN(nn.OptimizedLSTMCell(16)),
        lambda: nn.Sequential([nn.Dense(16), nn.LayerNorm(), nn.Dense(16)]),
    ],
    ids=["dense", "lstm", "sequential"],
)
@pytest.mark.parametrize("style", [0, 1], ids=["compact", "setup"])
def test_linen_drop_connect_is_the_layer_with_one_mask_on_its_weights(make, style):
    plain, wrapped = (
        nets(make, lambda layer: layer)[style],
        nets(make, lambda layer: L.DropConnect(layer, 0.5, deterministic=False))[style],
    )
    variables = variables_of(plain, X)
    chex.assert_trees_all_equal_shapes(variables_of(wrapped, X), variables)
    y, gradient = with_gradient(lambda v: wrapped.apply(v, X, rngs={"dropout": KEY}), variables)
    picks = select.mask(select.weights, variables)
    masked = jax.tree.map(
        lambda w, g, pick: w * 2 * (g != 0) if pick else w, variables, gradient, picks
    )
    np.testing.assert_allclose(y, jax.jit(plain.apply)(masked, X), atol=1e-5)
    for leaf, pick in zip(jax.tree.leaves(gradient), jax.tree.leaves(picks), strict=True):
        assert (leaf == 0).mean() == pytest.approx(0.5 * pick, abs=0.13)


def test_nnx_drop_connect_is_the_layer_with_one_mask_on_its_weights():
    rnn = nnx.RNN(nnx.OptimizedLSTMCell(16, 16, **CELL_INIT, rngs=nnx.Rngs(0)))
    wrapped = N.DropConnect(rnn, 0.5, RECURRENT, rngs=nnx.Rngs(1))
    assert isinstance(wrapped, N.DropConnect)
    assert not isinstance(rnn, N.DropConnect)
    params = nnx.state(rnn, nnx.Param)
    chex.assert_trees_all_equal(nnx.state(wrapped, nnx.Param), params)
    y = nnx.jit(lambda layer: layer(X, rngs=KEY))(wrapped)
    chex.assert_trees_all_equal(nnx.state(wrapped, nnx.Param), params)
    nnx.update(rnn, jaxreg.drop_connect(KEY, params, 0.5, select=RECURRENT))
    np.testing.assert_allclose(y, rnn(X), atol=1e-6)


def test_a_wrapped_layer_keeps_its_state_and_flags():
    linen = L.DropConnect(nn.BatchNorm(momentum=0), 0.5, select.everything, deterministic=False)
    variables = linen.init(KEY, X, use_running_average=False)
    _, state = linen.apply(variables, X, False, rng=KEY, mutable="batch_stats")
    module = N.DropConnect(
        nnx.BatchNorm(16, momentum=0, rngs=nnx.Rngs(0)), 0.5, select.everything, rngs=nnx.Rngs(0)
    )
    module(X)
    module.eval()
    module(X + 5)
    np.testing.assert_allclose(
        [state["batch_stats"]["mean"], module.mean[...]], [X.mean((0, 1))] * 2, atol=1e-6
    )


def test_drop_connect_refuses_a_bare_cell():
    with pytest.raises(TypeError, match="new mask at each step"):
        L.DropConnect(nn.GRUCell(16), 0.5, deterministic=False).init(KEY, X[:, 0], X[:, 0])
    with pytest.raises(TypeError, match="new mask at each step"):
        N.DropConnect(nnx.GRUCell(16, 16, **CELL_INIT, rngs=nnx.Rngs(0)), 0.5)


def rnns(api, cell, **options):
    """Parameters, and our RNN and Flax's as functions of them."""
    if api == "linen":
        ours, flax = (
            L.VariationalRNN(getattr(nn, cell)(16), deterministic=False, **options),
            nn.RNN(getattr(nn, cell)(16)),
        )
        return variables_of(flax, X), functools.partial(ours.apply, rng=KEY), flax.apply
    made = getattr(nnx, cell)(16, 16, **CELL_INIT, rngs=nnx.Rngs(0))

    def functional(rnn, **extra):
        graph, _, others = nnx.split(rnn, nnx.Param, ...)
        return lambda p, x, **kw: nnx.merge(graph, p, others, copy=True)(x, **extra, **kw)

    flax = nnx.RNN(made)
    return (
        jax.device_get(nnx.state(flax, nnx.Param)),
        functional(N.VariationalRNN(made, **options), rngs=KEY),
        functional(flax),
    )


@pytest.mark.parametrize("api", ["linen", "nnx"])
@pytest.mark.parametrize("cell", ["LSTMCell", "OptimizedLSTMCell", "GRUCell"])
def test_one_mask_on_the_state_serves_the_whole_sequence(api, cell):
    """For one sequence, a fixed mask on the state equals dropping rows of the recurrent kernels."""
    params, ours, flax = rnns(api, cell, recurrent_rate=0.5)
    y, gradient = with_gradient(lambda p: ours(p, X), params)
    dropped, *others = zero_rows(gradient)
    assert 3 <= dropped.sum() <= 13
    assert all((other == dropped).all() for other in others)
    masked = jax.tree.map(
        lambda w, pick: w * 2 * ~dropped[:, None] if pick else w,
        params,
        jax.tree.structure(params).unflatten(jax.tree.leaves(select.mask(RECURRENT, params))),
    )
    np.testing.assert_allclose(y, jax.jit(flax)(masked, X), atol=1e-5)


@pytest.mark.parametrize("api", ["linen", "nnx"])
@pytest.mark.parametrize("time_major", [False, True])
def test_input_and_output_masks_are_one_for_each_sequence(api, time_major):
    params, ours, _ = rnns(api, "SimpleCell", input_rate=0.25, recurrent_rate=0.1, output_rate=0.5)
    x = np.tile(X, (64, 1, 1)).swapaxes(0, int(time_major))
    options = {"time_major": time_major, "return_carry": True}
    (carry, y), gradient = with_gradient(lambda x: ours(params, x, **options), x)
    assert carry.all()
    assert ((y == 0) & (gradient == 0)).mean() == pytest.approx(0.5 * 0.25, abs=0.05)
    for values, rate in ((y, 0.5), (gradient, 0.25)):
        dropped = np.asarray(values == 0).swapaxes(0, int(time_major))
        assert (dropped == dropped[:, :1]).all()
        assert dropped.mean() == pytest.approx(rate, abs=0.05)
        assert len(np.unique(dropped, axis=0)) > 55


def test_a_cell_that_cannot_be_masked_is_an_error():
    class Custom(nn.SimpleCell):
        @nn.compact
        def __call__(self, carry, x):
            return (nn.Dense(16)(carry + x),) * 2

    with pytest.raises(ValueError, match="cannot reach the recurrent weights of cell=Custom"):
        variables_of(L.VariationalRNN(Custom(16), recurrent_rate=0.5, deterministic=False), X)
