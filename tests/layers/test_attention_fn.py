"""`attention_fn` takes what Flax's own attention takes, and without dropout gives what it gives."""

import functools

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

import jaxreg
import jaxreg.linen as L
import jaxreg.nnx as N

KEY, RNG = jax.random.key(0), np.random.default_rng(0)
Q, K, V = RNG.normal(size=(3, 2, 5, 4, 3)).astype(np.float32)
X, IDS = Q[..., 0], np.array([[7, 3, 9, 2, 0], [4, 4, 0, 0, 0]])


def doubled(*arguments, **options):
    return 2 * jax.lax.dot_general(*arguments, **options)


ACCEPTED = {
    "complex": (L, (Q + 1j * K, K + 1j * V, V + 1j * Q), {}),
    "integers": (L, [np.int32(2 * x) for x in (Q, K, V)], {"bias": np.arange(5)}),
    "mixed dtypes": (L, (Q.astype(jnp.bfloat16), K, V), {}),
    "a mask of token ids": (L, (Q, K, V), {"mask": nn.make_attention_mask(IDS + 1, IDS)}),
    "a mask with a larger batch": (L, (Q[0], K[0], V[0]), {"mask": IDS[:, None, None] > 0}),
    "einsum_dot_general": (L, (Q, K, V), {"einsum_dot_general": doubled}),
    "fewer value heads": (
        N,
        (Q, K[:, :, :2], V[:, :, :1]),
        {"dropout_rate": 0.1, "deterministic": True},
    ),
    "promote_dtype": (N, (Q, K, V), {"promote_dtype": lambda x, dtype: [2 * a for a in x]}),
}


@pytest.mark.parametrize("case", ACCEPTED)
def test_it_accepts_what_flax_accepts(case):
    api, arrays, options = ACCEPTED[case]
    functions = api.attention_fn, (nn if api is L else nnx).dot_product_attention
    ours, flax = jax.jit(lambda *arrays: [f(*arrays, **options) for f in functions])(*arrays)
    chex.assert_trees_all_equal_shapes_and_dtypes(ours, flax)
    np.testing.assert_allclose(ours, flax, atol=1e-4)


@pytest.mark.parametrize(("force", "dtype"), [(True, jnp.float32), (False, jnp.bfloat16)])
def test_the_dtype_of_sown_weights(force, dtype):
    layer = nn.MultiHeadAttention(
        2, dtype=jnp.bfloat16, force_fp32_for_softmax=force, attention_fn=L.attention_fn
    )
    init = functools.partial(layer.init, sow_weights=True, mutable=True)
    assert jax.eval_shape(init, KEY, X)["intermediates"]["attention_weights"][0].dtype == dtype


def test_cached_decoding_agrees_with_the_whole_sequence():
    options = {"is_causal": True, "window": 2, "soft_cap": 1.0, "scale": 2.0}
    layer = nn.MultiHeadAttention(2, attention_fn=functools.partial(L.attention_fn, **options))

    @jax.jit
    def both(x):
        decoder = layer.clone(decode=True)
        variables = decoder.init(KEY, x)

        def step(cache, token):
            y, cache = decoder.apply(variables | cache, token[:, None], mutable="cache")
            return cache, y[:, 0]

        steps = jax.lax.scan(step, {"cache": variables["cache"]}, x.swapaxes(0, 1))[1]
        return steps.swapaxes(0, 1), layer.apply(variables, x)

    np.testing.assert_allclose(*both(X), atol=1e-5)


def test_our_own_options_pass_through():
    options = {
        "window": 1,
        "soft_cap": 1.0,
        "scale": 2.0,
        "segment_ids": IDS > 3,
        "query_offset": 1,
    }
    ours = N.attention_fn(Q, K, V, None, None, False, KEY, 0.3, **options)
    np.testing.assert_array_equal(ours, jaxreg.dropout_attention(KEY, Q, K, V, 0.3, **options))


def test_an_additive_mask_is_refused_if_known_and_gives_nan_if_traced():
    additive = np.where(IDS[0] > 0, 0, -1e9)
    assert np.isnan(jax.jit(lambda mask: L.attention_fn(Q, K, V, mask=mask))(additive)).all()
    with pytest.raises(ValueError, match="mask must be in"):
        jax.eval_shape(lambda: L.attention_fn(Q, K, V, mask=additive))
