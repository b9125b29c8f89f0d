import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import PartitionSpec as P
from scipy import special

import jaxreg

KEY = jax.random.key(0)
RNG = np.random.default_rng(0)
Q, K = (
    RNG.normal(size=(2, length, heads, 8)).astype(np.float32)
    for length, heads in ((24, 4), (32, 2))
)
BIAS = RNG.normal(size=(4, 24, 32)).astype(np.float32)
MASK = (RNG.random((2, 1, 24, 32)) < 0.7) | np.eye(24, 32, dtype=bool)
# Attending to one-hot values returns the weights themselves.
ONE_HOT = np.broadcast_to(np.eye(32, dtype=np.float32)[:, None], (2, 32, 2, 32))


def weights(rate, **options):
    return np.asarray(jaxreg.dropout_attention(KEY, Q, K, ONE_HOT, rate, **options)).swapaxes(1, 2)


def softmax_weights(allowed):
    logits = np.einsum("bqhd,bkhd->bhqk", Q.astype(np.float64), np.repeat(K, 2, 2)) / np.sqrt(8)
    return special.softmax(np.where(allowed, logits + BIAS, -np.inf), -1)


@pytest.mark.parametrize("is_causal", [False, True])
def test_weights_are_a_dropped_softmax(is_causal):
    expected = softmax_weights(MASK & (np.tri(24, 32, dtype=bool) | (not is_causal)))
    options = {"bias": BIAS, "mask": MASK, "is_causal": is_causal}
    np.testing.assert_allclose(weights(0.3, deterministic=True, **options), expected, atol=1e-6)
    actual = weights(0.3, **options)
    assert not actual[expected == 0].any()
    assert (actual[expected > 0] == 0).mean() == pytest.approx(0.3, abs=0.035)
    np.testing.assert_allclose(actual, np.where(actual == 0, 0, expected / 0.7), atol=1e-6)


@pytest.mark.parametrize("shared", [False, True])
def test_masks_are_shared_only_on_request(shared):
    dropped = weights(0.5, broadcast_dropout=shared) == 0
    assert (dropped[0] == dropped[1]).all() == (dropped[:, 0] == dropped[:, 1]).all() == shared


def test_gradient_is_that_of_jax_attention_under_the_mask():
    gain = (weights(0.3) != 0) / 0.7

    def reference(q, k, v):
        p = jax.nn.dot_product_attention(
            jnp.pad(q * 2, [(0, 0)] * 3 + [(0, 24)]), jnp.pad(k, [(0, 0)] * 3 + [(0, 24)]), ONE_HOT
        )
        return jnp.einsum("bqhk,bhqk,bkhd->bqhd", p, gain, jnp.repeat(v, 2, 2))

    def gradients(f):
        return jax.jit(jax.grad(lambda *args: jnp.sin(f(*args)).sum(), (0, 1, 2)))(Q, K, K[::-1])

    ours = gradients(lambda q, k, v: jaxreg.dropout_attention(KEY, q, k, v, 0.3))
    for actual, expected in zip(ours, gradients(reference), strict=True):
        np.testing.assert_allclose(actual, expected, atol=2e-5)


@pytest.mark.parametrize(
    "options", [{"rate": 1.0}, {"rate": 0.1, "mask": False}, {"rate": 0.1, "bias": -np.inf}]
)
def test_attending_to_nothing_gives_zeros(options):
    y, pull = jax.vjp(lambda q: jaxreg.dropout_attention(KEY, q, K, K, **options), Q)
    np.testing.assert_array_equal([y, pull(jnp.ones_like(y))[0]], 0)


def test_shards_get_their_part_of_the_whole_mask():
    spec = P("a", None, "b")
    attend = jax.shard_map(
        lambda *arrays: jaxreg.dropout_attention(
            jax.random.key(0), *arrays, 0.3, axis_name=P("a", "b")
        ),
        in_specs=spec,
        out_specs=spec,
    )
    expected = jaxreg.dropout_attention(KEY, Q, K, K, 0.3)
    with jax.set_mesh(jax.make_mesh((2, 2), ("a", "b"), devices=jax.devices("cpu"))):
        arrays = jax.device_put((Q, K, K), spec)
        for f in (
            attend,
            lambda *arrays: jaxreg.dropout_attention(jax.random.key(0), *arrays, 0.3),
        ):
            np.testing.assert_allclose(jax.jit(f)(*arrays), expected, atol=1e-5)


def test_bad_shapes():
    with pytest.raises(ValueError, match="query, key_ and value have shapes"):
        jaxreg.dropout_attention(KEY, K, Q, Q, 0.1)
    with pytest.raises(ValueError, match="mask has shape"):
        jaxreg.dropout_attention(KEY, Q, K, K, 0.1, mask=np.ones((2, 32), bool))
    with pytest.raises(TypeError, match="bias must hold real floats"):
        jaxreg.dropout_attention(KEY, Q, K, K, 0.1, bias=MASK)


def test_an_additive_mask_is_not_misread_as_a_boolean_one():
    with pytest.raises(ValueError, match=r"mask must be in \[0, 1\]"):
        jaxreg.dropout_attention(KEY, Q, K, K, 0.1, mask=np.where(MASK, 0, -1e9))
