"""Attention against the whole softmax in float64, under the mask that `dropout` draws."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend import core

import jaxreg
from jaxreg._core import bits

KEY, RATE, HEADS, DEPTH = jax.random.key(0), 0.3, 4, 8
# Queries and keys for each way through them. No length is a multiple of its tile.
LENGTHS = {"whole": (24, 32), "spans": (270, 290), "loop": (270, 1030)}
EACH_TILING = pytest.mark.parametrize("tiling", LENGTHS)


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def operands(tiling, batch=1):
    queries, keys = LENGTHS[tiling]
    return (
        normal(batch, queries, HEADS, DEPTH),
        normal(batch, keys, 2, DEPTH),
        normal(batch, keys, 2, 6),
    )


def attend(query, key_, value, rate=RATE, **options):
    return jaxreg.dropout_attention(KEY, query, key_, value, rate, **options)


def with_gradients(f, *arguments):
    """The output, and the gradients of its product with a fixed array."""

    def both(*arguments):
        output, pull = jax.vjp(f, *arguments)
        return output, *pull(jnp.asarray(normal(*output.shape), output.dtype))

    return [np.asarray(x, np.float64) for x in jax.jit(both)(*arguments)]


def oracle(query, key_, value, allowed, bias=0.0, scale=DEPTH**-0.5, cap=None, shared=False):
    """The output and the gradients of query, key_, value and bias, worked by hand in float64."""
    q, k, v = (np.float64(x).swapaxes(1, 2) for x in (query, key_, value))
    k, v = (np.repeat(x, HEADS // x.shape[1], 1) for x in (k, v))
    raw = scale * q @ k.swapaxes(2, 3)
    logits = np.where(allowed, (cap * np.tanh(raw / cap) if cap else raw) + bias, -np.inf)
    weights = np.exp(logits - logits.max(-1, keepdims=True, initial=-1e300))
    weights /= np.maximum(weights.sum(-1, keepdims=True), 1e-300)
    gain = factors(raw.shape[2:] if shared else raw.shape)
    output = ((weights * gain) @ v).swapaxes(1, 2)

    pulled = np.float64(normal(*output.shape)).swapaxes(1, 2)
    through = gain * (pulled @ v.swapaxes(2, 3))
    of_bias = weights * (through - (weights * through).sum(-1, keepdims=True))
    of_raw = scale * of_bias * (1 - np.tanh(raw / cap) ** 2 if cap else 1)
    of_key, of_value = of_raw.swapaxes(2, 3) @ q, (weights * gain).swapaxes(2, 3) @ pulled
    grouped = (x.reshape(len(x), 2, 2, *x.shape[2:]).sum(2) for x in (of_key, of_value))
    return output, *(x.swapaxes(1, 2) for x in (of_raw @ k, *grouped)), of_bias


@functools.cache
def factors(shape):
    return np.float64(jaxreg.dropout(KEY, np.ones(shape, np.float32), RATE) != 0) / (1 - RATE)


def assert_close(actual, expected, tolerance=1e-5):
    for a, b in zip(actual, expected, strict=False):
        np.testing.assert_allclose(a, b, rtol=0, atol=tolerance * np.abs(b).max(), equal_nan=False)


@EACH_TILING
def test_every_option_at_once(tiling):
    arrays, (queries, keys) = operands(tiling, batch=2), LENGTHS[tiling]
    rng, (row, column) = np.random.default_rng(0), np.ogrid[:queries, :keys]
    mask, bias = rng.random((2, 1, queries, keys)) < 0.7, normal(HEADS, 1, keys)
    ids, offset = rng.integers(0, 2, (2, keys)), keys - queries
    allowed = mask & (ids[:, None, offset:, None] == ids[:, None, None]) & (column <= row + offset)
    options = {"mask": mask, "segment_ids": (ids[:, offset:], ids), "query_offset": offset}

    def f(query, key_, value, bias):
        return attend(
            query, key_, value, bias=bias, is_causal=True, scale=0.5, soft_cap=3.0, **options
        )

    *expected, of_bias = oracle(*arrays, allowed, bias, 0.5, 3.0)
    assert_close(with_gradients(f, *arrays, bias), [*expected, of_bias.sum((0, 2))[:, None]])


@pytest.mark.parametrize(
    ("tiling", "window", "offset"),
    [("whole", 3, 0), ("spans", (1, 2), 0), ("loop", (300, 2), 770), ("loop", (1, 0), -200)],
)
def test_a_window_and_a_shared_mask(tiling, window, offset):
    """The windows end just inside a tile, or leave the first queries with no key."""
    arrays, (queries, keys) = operands(tiling), LENGTHS[tiling]
    (before, after), (row, column) = np.broadcast_to(window, 2), np.ogrid[:queries, :keys]
    allowed = (column >= row + offset - before) & (column <= row + offset + after)
    f = functools.partial(attend, window=window, query_offset=offset, broadcast_dropout=True)
    assert_close(with_gradients(f, *arrays), oracle(*arrays, allowed, shared=True))


def test_window_and_scale_mean_what_they_do_in_jax():
    query, key_, _ = operands("whole")
    ours = jax.jit(lambda *x: attend(*x, 0.0, window=(3, 1), scale=0.7))(query, key_, key_)
    theirs = functools.partial(jax.nn.dot_product_attention, local_window_size=(3, 1), scale=0.7)
    assert_close([ours], [jax.jit(theirs)(query, key_, key_)])


def test_each_example_may_have_its_own_offset():
    arrays, (queries, keys) = operands("loop", batch=2), LENGTHS["loop"]
    offsets, (row, column) = np.array([keys - queries, 2]), np.ogrid[:queries, :keys]
    actual = attend(*arrays, is_causal=True, query_offset=offsets)
    assert_close([actual], oracle(*arrays, column <= row + offsets[:, None, None, None]))


@pytest.mark.parametrize("tiling", [pytest.param("spans", marks=pytest.mark.slow), "loop"])
@pytest.mark.slow
def test_forward_mode_and_second_derivatives(tiling):
    """Returning the weights makes them whole, and then JAX differentiates the plain formula."""
    arrays = (*operands(tiling), np.float32(3))
    directions = jax.tree.map(np.cos, arrays)

    def derivatives(whole):
        def loss(query, key_, value, cap):
            y = attend(query, key_, value, window=(900, 5), soft_cap=cap, return_weights=whole)
            return jnp.sin(y[0] if whole else y).sum()

        f = jax.value_and_grad(loss, (0, 1, 2, 3))
        return jax.tree.leaves(jax.jit(lambda *x: jax.jvp(f, x, directions))(*arrays))

    assert_close(derivatives(False), derivatives(True), 2e-4)


@pytest.mark.parametrize("tiling", ["whole", "loop"])
def test_bfloat16_has_wide_logits_and_sums(tiling):
    """Logits near 100 differ by less than the 0.5 that bfloat16 can tell there."""
    query, key_, value = operands(tiling)
    query[..., 0], key_[..., 0] = 10, 10
    arrays = [x.astype(jnp.bfloat16) for x in (query, key_, value)]
    actual, expected = (
        with_gradients(functools.partial(attend, scale=1), *arrays),
        oracle(*arrays, True, scale=1),
    )
    # The query's gradient along the constant direction is all cancellation.
    actual[1][..., 0] = 0
    assert_close(actual, expected, 0.02)


@pytest.mark.parametrize(
    ("tiling", "how"),
    [
        ("whole", "mask"),
        ("whole", "bias"),
        ("whole", "causal"),
        ("loop", "segments"),
    ],
)
def test_padding_reaches_no_other_row_or_gradient(tiling, how):
    query, key_, value = operands(tiling)
    real_queries, real_keys = (np.arange(n) < 20 for n in LENGTHS[tiling])
    options = {
        "mask": {"mask": real_keys},
        "bias": {"bias": np.where(real_keys, 0, -1e4).astype(jnp.bfloat16)},
        "causal": {"is_causal": True},
        "segments": {"segment_ids": (real_queries, real_keys)},
    }[how]

    @jax.jit
    def run(*arrays):
        def loss(*arrays):
            return (attend(*arrays, **options)[:, :20] ** 2).sum()

        return jax.value_and_grad(loss, (0, 1, 2))(*arrays)

    expected = jax.tree.leaves(run(query, key_, value))
    for filling in (np.nan, np.inf, -np.inf):
        padded = [x.copy() for x in (query, key_, value)]
        for x in padded:
            x[:, 20:, :, 1:] = filling
        assert_close(jax.tree.leaves(run(*padded)), expected)


def test_a_nan_that_is_attended_to_is_not_hidden():
    arrays = operands("loop")
    f = jax.jit(functools.partial(attend, is_causal=True, bias=np.float32(-5)))
    for index, rows, heads in (
        (0, [5], [1]),
        (1, slice(5, None), [2, 3]),
        (2, slice(5, None), [2, 3]),
    ):
        broken = [x.copy() for x in arrays]
        broken[index][0, 5, 1, 0] = np.nan
        expected = np.zeros(arrays[0].shape[1:3], bool)
        expected[rows, heads] = True
        np.testing.assert_array_equal(np.isnan(f(*broken)[0]).all(-1), expected)


@pytest.mark.parametrize("heads", [1, HEADS])
def test_one_query_is_reached_only_by_the_cache_that_it_sees(heads):
    """With a mask for each head, the heads of a group see different parts of one cache."""
    query, key_, value = operands("whole")
    mask = np.arange(32) < np.array([20, 10, 20, 10])[:heads, None, None]
    f = jax.jit(functools.partial(attend, query[:, :1], rate=0.0, mask=mask))
    expected = np.array(f(key_, value))
    key_[:, 20:], value[:, 20:], value[0, 15, 0] = np.inf, np.nan, np.nan
    expected[0, 0, : 2 if heads == 1 else 1] = np.nan
    np.testing.assert_array_equal(f(key_, value), expected)


@pytest.mark.parametrize(
    ("tiling", "options"),
    [("whole", {"rate": 1.0}), ("whole", {"bias": -np.inf}), ("loop", {"mask": False})],
)
def test_attending_to_nothing_gives_zeros(tiling, options):
    results = with_gradients(functools.partial(attend, **options), *operands(tiling))
    assert not any(result.any() for result in results)


def test_a_row_under_a_huge_bias_has_the_gradient_of_its_uniform_weights():
    """Added to -1e9, the logarithm of the total would be lost to rounding."""
    query, key_, value = operands("loop")
    actual = with_gradients(lambda value: attend(query, key_, value, bias=-1e9), value)
    assert_close(actual, oracle(0 * query, key_, value, True)[::3])


def test_the_weights_are_the_softmax_before_dropout():
    query, key_, _ = operands("whole")
    one_hot = np.broadcast_to(np.eye(32, dtype=np.float32)[:, None], (1, 32, 2, 32))
    dropped, weights = attend(query, key_, one_hot, return_weights=True)
    assert_close([dropped], oracle(query, key_, one_hot, True))
    assert_close([weights * factors(weights.shape)], [dropped.swapaxes(1, 2)])


@pytest.mark.slow
def test_the_mask_past_four_billion_weights():
    """Each query sees only its own key, whose value is 1, so the output is the mask's diagonal."""
    length, heads = 40_000, 3
    ones = np.ones((1, length, heads, 1), np.float32)
    # The first head's logits fit in one block of 2**32 words, but all three do not.
    place = np.arange(length, dtype=np.uint32)[:, None]
    words = bits.words_at(KEY, place * (length + 1), np.arange(heads)[None])
    kept = attend(ones, ones, ones, window=0)[0, ..., 0] != 0
    np.testing.assert_array_equal(kept, bits.keep(words, RATE))


def test_memory_is_linear_in_the_length():
    x = jax.ShapeDtypeStruct((1, 32_000, 2, 64), np.float32)
    gradient = jax.grad(lambda *x: attend(*x, is_causal=True).sum(), (0, 1, 2))
    memory = jax.jit(gradient).lower(x, x, x).compile().memory_analysis()
    assert memory.temp_size_in_bytes < 12 * 4 * x.size


def products(jaxpr):
    """The multiplications in a program's matrix products, in the costliest branch."""
    total = 0
    for equation in jaxpr.eqns:
        if equation.primitive.name == "dot_general":
            [axis], _ = equation.params["dimension_numbers"][0]
            total += equation.outvars[0].aval.size * equation.invars[0].aval.shape[axis]
        inner = map(products, core.jaxprs_in_params(equation.params))
        total += equation.params.get("length", 1) * max(inner, default=0)
    return total


@pytest.mark.parametrize("length", [1024, 4096, 16_384])
def test_masked_work_is_skipped(length):
    def work(**options):
        x = jax.ShapeDtypeStruct((1, length, 1, 64), np.float32)
        return products(jax.jit(functools.partial(attend, **options)).trace(x, x, x).jaxpr.jaxpr)

    assert work(is_causal=True) <= 0.63 * 2 * 64 * length**2
    assert work(is_causal=True, window=128) <= 2 * 64 * length * 384


def test_symbolic_lengths():
    arrays = operands("whole", batch=2)
    f = jax.jit(functools.partial(attend, is_causal=True))
    shapes = jax.export.symbolic_args_specs(arrays, ("b, q, ...", "b, k, ...", "b, k, ..."))
    allowed = np.tri(*LENGTHS["whole"], dtype=bool)
    assert_close([jax.export.export(f)(*shapes).call(*arrays)], oracle(*arrays, allowed))


def test_what_would_be_refused_gives_nan_when_traced():
    f = jax.jit(lambda options: attend(*operands("whole"), **options))
    good = {"mask": np.ones(32, np.float32), "scale": 1.0, "soft_cap": 9.0, "rate": 0.1}
    assert np.isfinite(f(good)).all()
    additive = np.where(np.arange(32) < 9, 0, -1e9).astype(np.float32)
    for name, bad in {"mask": additive, "scale": np.inf, "soft_cap": -1.0, "rate": 10.0}.items():
        assert np.isnan(f(good | {name: bad})).all(), name
        with pytest.raises(ValueError, match=f"{name} must be in"):
            attend(*operands("whole"), **{name: bad})


def test_bad_input():
    query, key_, value = operands("whole")
    with pytest.raises(ValueError, match="query, key_ and value have shapes"):
        attend(key_, query, query)
    with pytest.raises(TypeError, match="key_ must hold real floats"):
        attend(query, key_ * 1j, value)
    with pytest.raises(ValueError, match=r"pass mask\[:, None, None, :\]"):
        attend(*operands("whole", batch=2), mask=np.ones((2, 32), bool))
    for error, message, options in (
        (ValueError, "mask has shape", {"mask": np.ones((2, 32), bool)}),
        (TypeError, "bias must hold real floats", {"bias": np.ones(32, bool)}),
        (ValueError, "segment_ids has shape", {"segment_ids": np.zeros((1, 24), int)}),
        (TypeError, "query_offset must hold integers", {"query_offset": 0.5}),
        (ValueError, "window must be at least 0", {"window": (-1, 0)}),
    ):
        with pytest.raises(error, match=message):
            attend(query, key_, value, **options)
