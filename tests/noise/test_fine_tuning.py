import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from scipy import stats

import jaxreg

KEY = jax.random.key(0)


def test_neftune_is_uniform_within_the_bound_of_each_sequence():
    mask = np.arange(64) < np.array([[64], [16], [0]])
    x = np.random.default_rng(0).normal(size=(3, 64, 100)).astype(np.float32)
    noise = np.asarray(jaxreg.neftune(KEY, x, 5.0, mask=mask)) - x
    assert not noise[~mask].any()
    for row, length in enumerate((64, 16)):
        scaled = noise[row, :length].ravel() * np.sqrt(length * 100) / 5
        assert stats.kstest(scaled, stats.uniform(-1, 2).cdf).pvalue > 0.001


def test_neftune_counts_the_tokens_and_features_of_every_shard():
    x, mask = np.zeros((2, 8, 6), np.float32), np.arange(8) < np.array([[8], [3]])
    expected = np.asarray(jaxreg.neftune(KEY, x, 5.0, mask=mask))
    spec = jax.P(None, "a", "b")
    with jax.set_mesh(jax.make_mesh((2, 2), ("a", "b"))):
        noisy = jax.shard_map(
            lambda key, x, mask: jaxreg.neftune(key, x, 5.0, mask=mask, axis_name=spec),
            out_specs=spec,
        )
        result = jax.jit(noisy)(KEY, *jax.device_put((x, mask), (spec, jax.P(None, "a"))))
    np.testing.assert_allclose(result, expected, rtol=1e-6)


def test_mixout_follows_the_papers_formula():
    w, u = np.random.default_rng(0).normal(size=(2, 100, 100)).astype(np.float32)
    params, reference = {"kernel": w, "bias": w[0]}, {"kernel": u}

    def mix(params):
        return jaxreg.mixout(KEY, params, reference, 0.7)

    mixed, pull = jax.vjp(jax.jit(mix), params)
    slopes = pull(jax.tree.map(jnp.ones_like, mixed))[0]["kernel"]
    kept = np.asarray(slopes != 0)
    assert kept.mean() == pytest.approx(0.3, abs=0.02)
    np.testing.assert_allclose(mixed["kernel"], (np.where(kept, w, u) - 0.7 * u) / 0.3, atol=1e-5)
    np.testing.assert_array_equal(mixed["bias"], w[0])


def test_mixout_by_neuron_takes_a_plain_reference_for_an_nnx_state():
    params = nnx.state(nnx.Linear(64, 8, rngs=nnx.Rngs(0)))
    reference = {"kernel": np.zeros((64, 8))}
    kept = jaxreg.mixout(KEY, params, reference, 0.5, broadcast_dims=(-1,))["kernel"][...] != 0
    assert (kept == kept[:, :1]).all()
    assert 16 < kept[:, 0].sum() < 48


def test_mixout_names_a_leaf_that_was_not_pretrained():
    with pytest.raises(ValueError, match=r"reference has no floats .* at 'head/kernel'"):
        jaxreg.mixout(KEY, {"head": {"kernel": np.ones((2, 2))}}, {}, 0.5)
