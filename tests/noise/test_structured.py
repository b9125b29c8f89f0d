"""DropBlock, stochastic depth, DropConnect and embedding dropout."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import jaxreg
from jaxreg import select
from jaxreg.noise._drop_block import _seed_rate

KEY = jax.random.key(0)
LAYOUTS = [
    ((14, 14), 7),
    ((5, 5), 7),
    ((8, 8), 4),
    ((40,), 9),
    ((7, 19), (2, 6)),
    ((6, 7, 8), 3),
    ((9, 9), 1),
]


@pytest.mark.parametrize(("sizes", "block_size"), LAYOUTS)
def test_drop_block_drops_whole_blocks_at_the_rate(sizes, block_size):
    """The table of seed rates is tested below, out to its ends."""
    x = np.ones((64, *sizes, 2**14 // np.prod(sizes) + 32), np.float32)
    for rate in (0.1, 0.5, 0.9):
        y = np.asarray(jaxreg.drop_block(KEY, x, rate, block_size=block_size))
        assert (y == 0).mean() == pytest.approx(rate, abs=0.01)
        assert y.max() * (1 - rate) == pytest.approx(1, rel=1e-5)
        assert ((y == 0) | (y == y.max())).all()
        # An opening removes whatever is not a union of whole blocks inside the map.
        holes = y[:4, ..., :8] == 0
        block = np.ones((1, *np.minimum(block_size, sizes), 1))
        np.testing.assert_array_equal(ndimage.binary_opening(holes, block), holes)


def test_drop_block_blocks_are_no_larger_than_asked():
    holes = (
        np.asarray(jaxreg.drop_block(KEY, jnp.ones((64, 8, 8, 64)), 0.02, block_size=(4, 2))) == 0
    )
    counts = holes.sum((1, 2))
    assert (counts[counts > 0] == 8).mean() > 0.85


def test_drop_block_treats_each_example_alone():
    x = np.random.default_rng(0).normal(size=(4, 9, 9, 3)).astype(np.float32)
    whole = jaxreg.drop_block(KEY, x, 0.3, block_size=3)
    np.testing.assert_array_equal(jaxreg.drop_block(KEY, x[:1], 0.3, block_size=3), whole[:1])


@pytest.mark.parametrize(
    ("shape", "block_size", "message"),
    [
        ((4, 4), 3, "1, 2 or 3"),
        ((1, 4, 4, 1), (2, 2, 2), "does not fit"),
        ((1, 4, 4, 1), 0, "at least 1"),
    ],
)
def test_drop_block_refuses(shape, block_size, message):
    with pytest.raises(ValueError, match=message):
        jaxreg.drop_block(KEY, jnp.ones(shape), 0.1, block_size=block_size)


def test_a_dropped_branch_is_not_run():
    calls = []

    def branch(x):
        jax.debug.callback(lambda: calls.append(1))
        return 3 * x

    @jax.jit
    def step(key, x):
        return jax.value_and_grad(
            lambda x: jaxreg.drop_path(key, x, 0.25, mode="batch", branch=branch).mean()
        )(x)

    x = np.ones((2, 2), np.float32)
    steps = jax.device_get([step(key, x) for key in jax.random.split(KEY, 300)])
    results = np.array([(y, gradient.sum()) for y, gradient in steps])
    jax.effects_barrier()
    np.testing.assert_allclose(np.unique(results), [0, 4])
    assert len(calls) == np.count_nonzero(results[:, 0]) == pytest.approx(225, abs=25)


def test_a_branch_must_keep_the_shape():
    with pytest.raises(ValueError, match="branch must keep the shape"):
        jaxreg.drop_path(KEY, jnp.ones((2, 2)), 0.5, branch=jnp.ravel)


@given(st.floats(0, 1), st.integers(1, 50))
def test_drop_path_rates(max_rate, depth):
    np.testing.assert_allclose(
        jaxreg.drop_path_rates(max_rate, depth), np.linspace(0, max_rate, depth), atol=1e-12
    )


def test_drop_connect_masks_selected_leaves_independently():
    params = {
        name: {"kernel": np.ones((64, 64), np.float32), "bias": np.ones((4, 4))} for name in "abc"
    }
    dropped = jaxreg.drop_connect(KEY, params, 0.5, select=select.weights - select.matching("c/*"))
    assert dropped["c"]["kernel"] is params["c"]["kernel"]
    assert dropped["a"]["bias"] is params["a"]["bias"]
    a, b = (np.asarray(dropped[name]["kernel"]) for name in "ab")
    assert set(np.unique(a)) == {0, 2}
    np.testing.assert_allclose([a.mean(), b.mean(), (a * b).mean()], 1, atol=0.1)


def test_embedding_dropout_drops_words_and_not_positions():
    rng = np.random.default_rng(0)
    table, ids = rng.uniform(1, 2, (4000, 3)).astype(np.float32), rng.integers(4000, size=(7, 90))
    every_word = np.asarray(jaxreg.embedding_dropout(KEY, table, np.arange(4000), 0.2))
    kept = every_word[:, :1] != 0
    assert kept.mean() == pytest.approx(0.8, abs=0.02)
    np.testing.assert_allclose(
        jaxreg.embedding_dropout(KEY, table, ids, 0.2), (table * kept / 0.8)[ids], rtol=1e-6
    )
    slope = jax.jit(jax.grad(lambda table: jaxreg.embedding_dropout(KEY, table, ids, 0.2).sum()))
    gradient = np.asarray(slope(table))
    np.testing.assert_allclose(
        gradient[:, 0], np.bincount(ids.ravel(), minlength=4000) * kept[:, 0] / 0.8, rtol=1e-6
    )


def test_embedding_dropout_makes_nothing_the_size_of_the_vocabulary():
    table = jax.ShapeDtypeStruct((1_000_003, 8), "float32")
    program = (
        jax.jit(lambda table, ids: jaxreg.embedding_dropout(KEY, table, ids, 0.1))
        .lower(table, np.arange(5))
        .as_text()
    )
    uses = [line for line in program.splitlines() if "1000003" in line]
    assert all(any(word in line for word in ("func.func", "call", "gather")) for line in uses)


@pytest.mark.parametrize("bad", [-1, 5])
def test_an_id_outside_the_table(bad):
    def look_up(ids):
        return jaxreg.embedding_dropout(KEY, jnp.ones((5, 2)), ids, 0.0)

    with pytest.raises(ValueError, match=rf"ids must be in \[0, 4\], got {bad}"):
        look_up(np.array([bad]))
    assert np.isnan(jax.jit(look_up)(np.array([bad]))).all()


def test_an_eager_branch_runs_exactly_when_it_is_kept():
    x, results = jnp.ones(3), set()
    for key in jax.random.split(jax.random.key(0), 8):
        expected = jaxreg.drop_path(key, 3 * x, 0.5, mode="batch")
        actual = jaxreg.drop_path(key, x, 0.5, mode="batch", branch=lambda x: 3 * x)
        np.testing.assert_array_equal(actual, expected)
        results.add(float(actual[0]))
    assert results == {0, 6}


@pytest.mark.parametrize(
    ("sizes", "block"), [((14, 9), (7, 4)), ((40,), (5,)), ((6, 6, 6), (3,) * 3)]
)
def test_the_seed_rate_gives_the_share_to_five_digits(sizes, block):
    covers = np.zeros(sizes)
    for corner in np.ndindex(*(np.subtract(sizes, block) + 1)):
        covers[tuple(map(slice, corner, np.add(corner, block)))] += 1
    rates = np.float32([1e-7, 1e-4, 0.01, 0.1, 0.37, 0.5, 0.9, 0.999])
    seeds = np.float64(jax.jit(jax.vmap(lambda rate: _seed_rate(rate, sizes, block)))(rates))
    np.testing.assert_allclose([1 - ((1 - p) ** covers).mean() for p in seeds], rates, rtol=1e-5)
