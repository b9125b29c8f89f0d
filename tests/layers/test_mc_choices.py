"""`mc_dropout` on chosen layers, at a chosen rate, and what it costs."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from jaxreg import linen as L
from jaxreg import nnx as N
from tests.layers.common import INIT
from tests.programs import compilations

KEY, ONES = jax.random.key(0), np.ones((2, 16), np.float32)
APIS = pytest.mark.parametrize("api", ["linen", "nnx"])


def identity(key, shape, dtype=np.float32):
    return jnp.asarray(np.eye(*shape, dtype=dtype))


class Block(nn.Module):
    rate: float

    @nn.compact
    def __call__(self, x, _=None):
        x = nn.Dense(16, kernel_init=identity, name="dense")(x)
        return nn.Dropout(self.rate, deterministic=True, name="drop")(x), None


class Pair(nn.Module):
    @nn.compact
    def __call__(self, x):
        return Block(0.2, name="second")(Block(0.5, name="first")(x)[0])[0]


class NnxBlock(nnx.Module):
    def __init__(self, rate, rngs):
        self.dense = nnx.Linear(16, 16, kernel_init=identity, rngs=nnx.Rngs(0))
        self.drop = nnx.Dropout(rate, deterministic=True, rngs=rngs)

    def __call__(self, x):
        return self.drop(self.dense(x))


class NnxPair(nnx.Module):
    def __init__(self):
        self.first, self.second = NnxBlock(0.5, nnx.Rngs(0)), NnxBlock(0.2, nnx.Rngs(1))

    def __call__(self, x):
        return self.second(self.first(x))


class NnxStack(nnx.Module):
    def __init__(self):
        self.blocks = nnx.vmap(lambda _: NnxBlock(0.0, None))(jnp.arange(3))

    def __call__(self, x):
        return nnx.scan(lambda x, block: block(x), out_axes=nnx.Carry)(x, self.blocks)


@functools.cache
def sampler(api, scanned=False):
    if api == "nnx":
        model = NnxStack() if scanned else NnxPair()
        return lambda **options: N.mc_dropout(KEY, model, ONES, num_samples=400, **options)
    stack = nn.scan(Block, variable_axes={"params": 0}, split_rngs={"params": True}, length=3)
    model, args = (stack(0.0), (ONES, None)) if scanned else (Pair(), (ONES,))
    variables = jax.jit(model.init)(KEY, *args)
    return lambda **options: jax.tree.leaves(
        L.mc_dropout(KEY, model, variables, *args, num_samples=400, **options)
    )[0]


def assert_kept(samples, share):
    samples = np.asarray(samples)
    assert (samples != 0).mean() == pytest.approx(share, abs=0.02)
    np.testing.assert_allclose(samples[samples != 0], 1 / share, rtol=1e-5)


@APIS
def test_layers_are_chosen_and_given_a_rate(api):
    sample = sampler(api)
    assert_kept(sample(layers="second/*"), 0.8)
    assert_kept(sample(layers=["first/drop"], rate=0.75), 0.25)
    assert_kept(sample(layers=(), after=nnx.Linear if api == "nnx" else nn.Dense, rate=0.4), 0.6**2)


@APIS
@pytest.mark.parametrize("options", [{}, {"layers": (), "after": "*dense"}], ids=["zero", "none"])
def test_a_scanned_model_trained_without_dropout_gets_a_mask_in_each_layer(api, options):
    assert_kept(sampler(api, scanned=True)(rate=0.5, **options), 0.5**3)


def test_attention_built_without_dropout_can_be_given_some():
    x = np.sin(np.arange(48, dtype=np.float32)).reshape(1, 6, 8)
    model = nnx.MultiHeadAttention(2, 8, decode=False, **INIT, rngs=nnx.Rngs(0))
    assert len(np.unique(N.mc_dropout(KEY, model, x, num_samples=4, rate=0.5), axis=0)) == 4
    assert model.dropout_rate == 0


@APIS
def test_a_choice_that_cannot_be_met_is_refused(api):
    sample = sampler(api)
    with pytest.raises(ValueError, match=r"'frist/\*' matches nothing.*first/d"):
        sample(layers=["frist/*", "second/*"])
    with pytest.raises(ValueError, match="needs a rate"):
        sample(after="*dense")


@APIS
def test_a_second_eager_call_compiles_nothing(api):
    sample = sampler(api)
    sample(summarize="values")
    with compilations() as compiled:
        sample(summarize="values")
    assert not compiled


def test_a_changed_model_is_not_sampled_from_memory():
    model = NnxPair()
    N.mc_dropout(KEY, model, ONES, num_samples=400)
    model.first.drop.rate = 0.0
    model.second.dense.kernel[...] *= 3
    assert_kept(N.mc_dropout(KEY, model, ONES, num_samples=400) / 3, 0.8)


def test_layers_in_tuples_and_variables_in_refs():
    class Held(nnx.Module):
        def __init__(self):
            self.layers = nnx.data((NnxBlock(0.5, nnx.Rngs(0)),))

        def __call__(self, x):
            return self.layers[0].drop(self.layers[0].dense(x), deterministic=True)

    with nnx.var_defaults(ref=True):
        model = Held()
    assert_kept(N.mc_dropout(KEY, model, ONES, num_samples=400), 0.5)
    assert model.layers[0].drop.rngs.count[...] == 0


def test_the_default_chunk_of_a_language_model_is_one_sample():
    model = nn.Sequential([nn.Dropout(0.1, deterministic=True), nn.Dense(128_000)])
    x = jax.ShapeDtypeStruct((2000, 64), np.float32)
    variables = jax.eval_shape(model.init, KEY, x)

    def sample(variables, x):
        return L.mc_dropout(KEY, model, variables, x, num_samples=16, summarize="logits").entropy

    memory = jax.jit(sample).lower(variables, x).compile().memory_analysis()
    assert memory.temp_size_in_bytes < 5 * 2000 * 128_000 * 4


def test_the_samples_of_a_whole_nnx_model_are_the_released_ones():
    """Its streams are seeded by their place in the graph, which a new attribute could move."""
    rngs = nnx.Rngs(0)
    model = nnx.Sequential(
        N.DropBlock(0.2, 2, rngs=rngs),
        N.VariationalRNN(nnx.SimpleCell(4, 4, rngs=rngs), input_rate=0.2, rngs=rngs),
        N.DropConnect(nnx.Linear(4, 4, rngs=rngs), 0.3, rngs=rngs),
        nnx.BatchNorm(4, rngs=rngs),
        nnx.Dropout(0.1, rngs=rngs),
        N.Dropout(0.1, rngs=rngs),
    )
    x = jnp.ones((2, 5, 4))
    assert nnx.jit(lambda model: model(x).sum())(model) == pytest.approx(0.4997, abs=1e-3)
    model.eval()
    sums = N.mc_dropout(KEY, model, x, num_samples=3).sum((1, 2, 3))
    np.testing.assert_allclose(sums, [-3.0293, 3.9364, -1.8052], atol=1e-3)


def test_equal_arguments_of_another_type_are_not_sampled_from_memory():
    class Typed(nn.Module):
        @nn.compact
        def __call__(self, fill):
            return nn.Dropout(0.5, deterministic=True)(ONES), jnp.asarray(fill)

    for fill in (1, 1.0, True):
        _, echoed = L.mc_dropout(KEY, Typed(), {}, fill, num_samples=2)
        assert echoed.dtype == jnp.asarray(fill).dtype


class Twice(nn.Dense):
    def __call__(self, x):
        return super().__call__(super().__call__(x))


@pytest.mark.parametrize("layer", [L.DropConnect(nn.Dense(16), 0.5), Twice(16)])
def test_dropout_follows_a_wrapped_or_derived_linen_layer_exactly_once(layer):
    variables = {"params": {"kernel": np.eye(16, dtype=np.float32), "bias": 0 * ONES[0]}}
    options = {"num_samples": 400, "layers": (), "after": nn.Dense, "rate": 0.5}
    assert_kept(L.mc_dropout(KEY, layer, variables, ONES, **options), 0.5)


def test_a_flag_that_a_subclass_passes_to_its_base_is_overruled():
    class Drop(nn.Dropout):
        def __call__(self, x, train):
            return super().__call__(x, not train)

    class NnxDrop(nnx.Dropout):
        def __call__(self, x):
            return super().__call__(x, deterministic=True)

    class NnxNorm(N.BatchNorm):
        def __call__(self, x):
            return super().__call__(x, False)

    rngs = nnx.Rngs(0)
    model = nnx.Sequential(NnxNorm(16, epsilon=0, rngs=rngs), NnxDrop(0.5, rngs=rngs))
    assert_kept(L.mc_dropout(KEY, Drop(0.5), {}, ONES, False, num_samples=400), 0.5)
    assert_kept(N.mc_dropout(KEY, model, ONES, num_samples=400), 0.5)
