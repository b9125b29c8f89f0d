"""The dropout family where real models put it: sharded, exported, pickled, and in place of Flax."""

import inspect
import pickle

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import jaxreg
from jaxreg import linen as L
from jaxreg import nnx as N
from tests.layers.common import CELL_INIT, INIT, normal, variables_of
from tests.programs import compilations

KEY, P = jax.random.key(0), jax.P


def on_shards(function, x, spec):
    with jax.set_mesh(jax.make_mesh((4,), ("d",))):
        sharded = jax.jit(jax.shard_map(function, out_specs=spec))
        return np.asarray(sharded(KEY, jax.device_put(x, spec)))


def distinct(parts):
    return len(np.unique(parts, axis=0))


def test_shards_of_any_dimension_draw_for_themselves():
    def drop(key, x):
        return jaxreg.dropout(key, x, 0.5)

    assert distinct(on_shards(drop, np.ones((64, 4), np.float32), P(None, "d")).T) == 4


def test_a_key_that_varies_already_keeps_its_draws():
    def drop(key, x):
        return jaxreg.dropout(jax.random.fold_in(key, jax.lax.axis_index("d")), x, 0.5)

    x = np.ones((4, 64), np.float32)
    last = jaxreg.dropout(jax.random.fold_in(KEY, 3), x[3:], 0.5)
    np.testing.assert_array_equal(on_shards(drop, x, P("d"))[3:], last)


def test_a_bare_axis_name_on_a_shared_dimension_is_refused():
    def drop(axis_name):
        return lambda key, x: jaxreg.variational_dropout(
            key, x, 0.5, time_axis=0, axis_name=axis_name
        )

    x, spec = np.ones((3, 4, 16), np.float32), P(None, "d")
    for axis_name in (None, spec):
        np.testing.assert_array_equal(on_shards(drop(axis_name), x, spec), drop(None)(KEY, x))
    with pytest.raises(ValueError, match=r"jax.P\(None, 'd'\)"):
        on_shards(drop("d"), x, spec)


def test_shards_of_a_vocabulary_drop_different_words():
    def drop(axis_name):
        return lambda key, table: jaxreg.embedding_dropout(
            key, table, np.arange(len(table)), 0.5, axis_name=axis_name
        )

    table = np.ones((256, 4), np.float32)
    assert distinct(on_shards(drop(None), table, P("d")).reshape(4, -1)) == 4
    by_features = on_shards(drop("d"), table, P(None, "d"))
    np.testing.assert_array_equal(by_features, drop(None)(KEY, table))


@pytest.mark.parametrize("api", ["linen", "nnx"])
def test_drop_connect_shares_a_mask_only_along_axis_name(api):
    x = np.ones((4, 16), np.float32)
    variables = variables_of(nn.Dense(16), x)
    graph, state = jax.device_get(nnx.split(nnx.Linear(16, 16, **INIT, rngs=nnx.Rngs(0))))

    def layer(axis_name):
        options = {"deterministic": False, "axis_name": axis_name}
        if api == "linen":
            return lambda key, x: L.DropConnect(nn.Dense(16), 0.5, **options).apply(
                variables, x, rng=key
            )
        return lambda key, x: N.DropConnect(nnx.merge(graph, state, copy=True), 0.5, **options)(
            x, rngs=key
        )

    assert distinct(on_shards(layer(None), x, P("d"))) == 4
    whole = jax.jit(layer(None))(KEY, x)
    np.testing.assert_allclose(on_shards(layer("d"), x, P("d")), whole, atol=1e-5)


@pytest.mark.parametrize(("api", "time_major"), [("linen", True), ("nnx", False)])
def test_a_sharded_rnn_gets_the_masks_of_one_device(api, time_major):
    options = {"input_rate": 0.3, "recurrent_rate": 0.3, "output_rate": 0.3}
    options |= {"time_major": time_major, "deterministic": False}
    x = np.ones((4, 4, 8), np.float32)
    linen = L.VariationalRNN(nn.SimpleCell(8), **options)
    variables = variables_of(linen, x)

    def run(key, x):
        if api == "linen":
            return linen.apply(variables, x, rng=key)
        cell = nnx.SimpleCell(8, 8, **CELL_INIT, rngs=nnx.Rngs(0))
        return N.VariationalRNN(cell, **options)(x, rngs=key)

    spec = P(None, "d") if time_major else P("d")
    np.testing.assert_allclose(on_shards(run, x, spec), jax.jit(run)(KEY, x), atol=1e-5)


def test_drop_block_on_a_sharded_height():
    x, drop = (
        np.ones((2, 8, 8, 4), np.float32),
        jax.jit(lambda x: jaxreg.drop_block(KEY, x, 0.3, block_size=4)),
    )
    expected = np.asarray(drop(x))
    with jax.set_mesh(jax.make_mesh((2, 2), ("a", "b"))):
        np.testing.assert_array_equal(drop(jax.device_put(x, P("a", "b"))), expected)


def test_drop_block_with_shared_channels():
    x = np.ones((4000, 9, 9, 3), np.float32)
    dropped = np.asarray(jaxreg.drop_block(KEY, x, 0.3, block_size=3, shared_channels=True) == 0)
    assert (dropped == dropped[..., :1]).all()
    assert dropped.mean() == pytest.approx(0.3, abs=0.01)
    for layer in (
        L.DropBlock(0.3, 3, shared_channels=True, deterministic=False).apply({}, x, rng=KEY),
        N.DropBlock(0.3, 3, shared_channels=True)(x, rngs=KEY),
    ):
        np.testing.assert_array_equal(layer == 0, dropped)


@pytest.mark.slow
def test_export_with_symbolic_sizes():
    def noisy(x):
        simple = "dropout classic_dropout gaussian_dropout gaussian_noise alpha_dropout neftune "
        names = (simple + "spatial_dropout variational_dropout drop_path").split()
        return [
            *(getattr(jaxreg, name)(KEY, x, 0.3) for name in names),
            jaxreg.standout(KEY, x, x),
            jaxreg.drop_block(KEY, x, 0.3, deterministic=True),
            jaxreg.drop_block(KEY, x.mean(1)[..., None], 0.3, block_size=2),
            jaxreg.embedding_dropout(KEY, np.eye(9), (9 * x).astype(int), 0.3),
            L.mc_dropout(KEY, L.Dropout(0.3, deterministic=True), {}, x, num_samples=3),
        ]

    x = np.random.default_rng(0).random((3, 5, 4), np.float32)
    shape = jax.ShapeDtypeStruct(jax.export.symbolic_shape("b, t, 4"), np.float32)
    exported = jax.export.export(jax.jit(noisy))(shape)
    for result, expected in zip(exported.call(x), jax.jit(noisy)(x), strict=True):
        np.testing.assert_allclose(result, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("ours", "flax"),
    [
        (L.Dropout, nn.Dropout),
        (L.EmbeddingDropout, nn.Embed),
        (L.VariationalRNN, nn.RNN),
        (N.Dropout, nnx.Dropout),
        (N.EmbeddingDropout, nnx.Embed),
        (N.VariationalRNN, nnx.RNN),
    ],
)
def test_our_layers_take_all_of_flaxs_arguments(ours, flax):
    for method in ("__init__", "__call__"):
        mine, theirs = (inspect.signature(getattr(c, method)).parameters for c in (ours, flax))
        assert theirs.keys() <= mine.keys() or [*mine.values()][-1].kind.name == "VAR_KEYWORD"


def test_an_embedding_counts_negative_ids_from_the_end_as_flaxs_does():
    ids = np.array([-1, 0, -200], np.int16)
    variables = jax.device_put(variables_of(nn.Embed(200, 2), ids))
    expected = np.asarray(variables["params"]["embedding"])[ids]
    np.testing.assert_array_equal(
        L.EmbeddingDropout(200, 2, rate=0).apply(variables, ids), expected
    )
    layer = N.EmbeddingDropout(200, 2, rate=0, embedding_init=normal, rngs=nnx.Rngs(0))
    layer.embedding[...] = variables["params"]["embedding"]
    np.testing.assert_array_equal(jax.jit(lambda ids: layer(ids))(ids), expected)
    with pytest.raises(ValueError, match="inputs must be in"):
        layer(ids - 1)


def test_a_cell_may_take_tokens_and_return_a_tuple():
    class Cell(nn.GRUCell):
        @nn.compact
        def __call__(self, carry, tokens):
            carry = carry + nn.Embed(9, 64)(tokens[..., 0])
            return carry, (carry, 2 * carry)

    tokens = np.ones((2, 3, 1), int)
    rnn = L.VariationalRNN(Cell(64), output_rate=0.5, deterministic=False)
    run = jax.jit(lambda variables: rnn.apply(variables, tokens, rng=KEY))
    first, second = jax.device_get(run(variables_of(rnn, tokens)))
    assert 0.3 < (first == 0).mean() < 0.7
    np.testing.assert_allclose(second, 2 * first, rtol=1e-6)


def test_an_nnx_rnn_draws_its_first_carry_as_flaxs_does():
    class Cell(nnx.SimpleCell):
        def initialize_carry(self, shape, rngs=None):
            return super().initialize_carry(shape, rngs, carry_init=nnx.initializers.normal(1.0))

    cell, x = Cell(4, 3, **CELL_INIT, rngs=nnx.Rngs(0)), jnp.ones((1, 2, 4))
    call = nnx.jit(lambda rnn, rngs=None: rnn(x, rngs=rngs))
    for make in (lambda: nnx.Rngs(5), lambda: nnx.Rngs(5, carry=6)):
        expected = call(nnx.RNN(cell, rngs=make()))
        np.testing.assert_array_equal(call(N.VariationalRNN(cell, rngs=make())), expected)
        np.testing.assert_array_equal(call(N.VariationalRNN(cell, rngs=False), make()), expected)


def test_an_nnx_drop_connect_is_pickled():
    layer = N.DropConnect(nnx.Linear(4, 4, **INIT, rngs=nnx.Rngs(0)), 0.5, rngs=nnx.Rngs(1))
    copies = (
        pickle.loads(pickle.dumps(layer)),
        nnx.merge(*pickle.loads(pickle.dumps(nnx.split(layer)))),
    )
    expected = layer(jnp.ones(4))
    for copy in copies:
        assert type(copy) is type(layer)
        np.testing.assert_array_equal(copy(jnp.ones(4)), expected)


def test_an_eager_dropped_branch_is_not_compiled_at_each_call():
    x, keys = jnp.ones((2, 4)), [*jax.random.split(KEY, 6)]
    block = nnx.Linear(4, 4, **INIT, rngs=nnx.Rngs(0))
    linen = L.DropPath(0.5, "batch", deterministic=False)

    def run():
        for key in keys:
            jaxreg.drop_path(key, x, 0.5, mode="batch", branch=lambda x: 2 * x)
            N.DropPath(0.5, "batch")(x, rngs=key, branch=block)
            linen.apply({}, x, rng=key, branch=lambda x: 2 * x)

    with compilations() as compiled:
        jax.jit(lambda x: x)(x)
        assert compiled
        run()
        compiled.clear()
        run()
    assert not compiled
