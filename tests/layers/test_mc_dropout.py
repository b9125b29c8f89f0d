import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from jaxreg import linen as L
from jaxreg import nnx as N
from tests.layers.common import CELL_INIT, INIT, variables_of

KEY = jax.random.key(0)
X = jnp.asarray(np.random.default_rng(0).uniform(1, 2, (1, 8)), "float32")
SEQUENCE = np.sin(np.arange(48, dtype=np.float32)).reshape(1, 6, 8)


class LinenNet(nn.Module):
    """With `train`, both layers are passed the opposite of the flag that sampling needs."""

    api: object
    rate: float = 0.25

    @nn.compact
    def __call__(self, x, train=False):
        x = self.api.BatchNorm(use_running_average=not train, epsilon=0)(x)
        return self.api.Dropout(self.rate)(x, True)


class NnxNet(nnx.Module):
    def __init__(self, api, rate=0.25):
        self.norm = api.BatchNorm(8, epsilon=0, rngs=nnx.Rngs(0))
        self.drop = api.Dropout(rate, rngs=nnx.Rngs(0))

    def __call__(self, x, train=False):
        return self.drop(self.norm(x, not train), deterministic=True)


def assert_dropout_of_x(samples):
    samples = np.asarray(samples)
    np.testing.assert_allclose(samples, np.where(samples == 0, 0, np.asarray(X) / 0.75), rtol=1e-6)
    np.testing.assert_allclose((samples == 0).mean(0), 0.25, atol=0.05)


def distinct(samples):
    return len(np.unique(np.asarray(samples), axis=0))


@pytest.mark.parametrize("api", [nn, L], ids=["flax", "jaxreg"])
def test_linen_samples_dropout_on_running_statistics(api):
    model = LinenNet(api)
    variables = model.init(KEY, X)
    assert_dropout_of_x(L.mc_dropout(KEY, model, variables, X, True, num_samples=1000))
    np.testing.assert_allclose(model.apply(variables, X), X)


@pytest.mark.parametrize("api", [nnx, N], ids=["flax", "jaxreg"])
def test_nnx_samples_dropout_and_leaves_the_model_alone(api):
    model = NnxNet(api)
    before = nnx.clone(model)
    assert_dropout_of_x(N.mc_dropout(KEY, model, X, train=True, num_samples=1000))
    assert nnx.graphdef(model) == nnx.graphdef(before)
    chex.assert_trees_all_equal(nnx.state(model), nnx.state(before))


def test_attention_dropout_is_reached():
    linen = nn.MultiHeadAttention(2, dropout_rate=0.5, deterministic=True)
    module = nnx.MultiHeadAttention(
        2, 8, dropout_rate=0.5, decode=False, deterministic=True, **INIT, rngs=nnx.Rngs(0)
    )
    variables = variables_of(linen, SEQUENCE)
    assert distinct(L.mc_dropout(KEY, linen, variables, SEQUENCE, num_samples=5)) == 5
    assert linen.deterministic
    assert (
        distinct(nnx.jit(lambda module: N.mc_dropout(KEY, module, SEQUENCE, num_samples=5))(module))
        == 5
    )


@pytest.mark.slow
def test_wrappers_are_reached():
    rngs = nnx.Rngs(0)
    for layer in (
        L.DropConnect(nn.Dense(8), 0.5),
        L.VariationalRNN(nn.SimpleCell(8), input_rate=0.5),
    ):
        variables = variables_of(layer, SEQUENCE, deterministic=True)
        assert (
            distinct(
                L.mc_dropout(KEY, layer, variables, SEQUENCE, deterministic=True, num_samples=3)
            )
            == 3
        )
    for layer in (
        N.DropConnect(nnx.Linear(8, 8, **INIT, rngs=rngs), 0.5, rngs=rngs),
        N.VariationalRNN(nnx.SimpleCell(8, 8, **CELL_INIT, rngs=rngs), input_rate=0.5, rngs=rngs),
    ):
        assert distinct(N.mc_dropout(KEY, layer, SEQUENCE, deterministic=True, num_samples=3)) == 3


def test_a_jit_inside_the_model_neither_hides_dropout_nor_keeps_it():
    model = nn.jit(LinenNet)(nn)
    variables = model.init(KEY, X)
    for _ in range(2):
        np.testing.assert_allclose(
            model.apply(variables, X, rngs={"dropout": KEY, "params": KEY}), X
        )
        assert_dropout_of_x(L.mc_dropout(KEY, model, variables, X, num_samples=1000))


def test_scanned_layers_get_a_mask_each():
    class Block(nn.Module):
        @nn.compact
        def __call__(self, x, _):
            return nn.Dropout(0.5, deterministic=True, rng_collection="other")(x), None

    class Stack(nnx.Module):
        def __init__(self):
            self.blocks = nnx.vmap(
                lambda key: nnx.Dropout(0.5, deterministic=True, rngs=nnx.Rngs(key))
            )(jax.random.split(KEY, 3))

        def __call__(self, x):
            return nnx.scan(lambda x, block: block(x), out_axes=nnx.Carry)(x, self.blocks)

    linen = nn.scan(Block, length=3, split_rngs={"other": True})()
    for samples in (
        L.mc_dropout(KEY, linen, {}, X, None, rngs={"other": KEY}, num_samples=500)[0],
        N.mc_dropout(KEY, Stack(), X, num_samples=500),
    ):
        assert (np.asarray(samples) != 0).mean() == pytest.approx(1 / 8, abs=0.02)


def test_streams_passed_in_the_call_are_reseeded():
    rngs = nnx.Rngs(0)
    assert_dropout_of_x(N.mc_dropout(KEY, nnx.Dropout(0.25), X, rngs=rngs, num_samples=1000))
    assert rngs.default.count[...] == 0


def test_a_key_passed_in_the_call_does_not_freeze_the_mask():
    assert_dropout_of_x(L.mc_dropout(KEY, nn.Dropout(0.25), {}, X, True, KEY, num_samples=1000))
    assert_dropout_of_x(N.mc_dropout(KEY, nnx.Dropout(0.25), X, rngs=KEY, num_samples=1000))


def test_no_dropout_is_an_error():
    class Guarded(nn.Module):
        @nn.compact
        def __call__(self, x, train):
            return nn.Dropout(0.25, deterministic=False)(x) if train else x

    assert_dropout_of_x(L.mc_dropout(KEY, Guarded(), {}, X, True, num_samples=1000))
    for call in (
        lambda: L.mc_dropout(KEY, Guarded(), {}, X, False, num_samples=2),
        lambda: L.mc_dropout(KEY, LinenNet(nn, 0.0), LinenNet(nn).init(KEY, X), X, num_samples=2),
        lambda: N.mc_dropout(KEY, NnxNet(nnx, 0.0), X, num_samples=2),
    ):
        with pytest.raises(ValueError, match="ran no dropout layer"):
            call()
