import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

from jaxreg import ensemble

KEY = jax.random.key(0)


def draw(key):
    return {"logits": 3 * jax.random.normal(key, (2, 5))}


@pytest.mark.parametrize(("num_samples", "chunk_size"), [(1, 1), (4, 9), (6, 3), (17, 5)])
def test_samples_and_summaries_do_not_depend_on_the_chunks(num_samples, chunk_size):
    def run(key, **options):
        return ensemble.monte_carlo(key, draw, num_samples, chunk_size=chunk_size, **options)

    expected = np.stack([draw(jax.random.fold_in(KEY, i))["logits"] for i in range(num_samples)])
    samples, summary = jax.jit(lambda key: (run(key), run(key, summarize="logits")))(KEY)
    np.testing.assert_allclose(samples["logits"], expected, atol=1e-6)
    for actual, wanted in zip(summary["logits"], by_scipy(expected), strict=True):
        np.testing.assert_allclose(actual, wanted, atol=2e-6)


def by_scipy(logits):
    p = special.softmax(logits.astype(np.float64), -1)
    total = stats.entropy(p.mean(0), axis=-1)
    return p.mean(0), p.var(0), total, total - stats.entropy(p, axis=-1).mean(0)


def test_uncertainty_is_scipy_s():
    logits = np.random.default_rng(0).normal(size=(9, 4, 3)).astype(np.float32)
    logits[:, 0, 0] = -np.inf
    for samples, kind in ((logits, "logits"), (special.softmax(logits, -1), "probabilities")):
        for actual, expected in zip(
            ensemble.uncertainty(samples, kind), by_scipy(logits), strict=True
        ):
            np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_a_large_mean_does_not_spoil_the_variance():
    summary = ensemble.monte_carlo(
        KEY, lambda key: 1e4 + jax.random.normal(key), 5000, summarize="values"
    )
    assert summary.variance == pytest.approx(1, abs=0.06)
    assert summary.entropy is None


@pytest.mark.parametrize("summarize", [None, "values"])
def test_working_memory_does_not_grow_with_the_samples(summarize):
    def f(key):
        x = jax.random.normal(key, (256, 256))
        return (x @ x)[0, :2] if summarize is None else x

    def temporary(n):
        sample = jax.jit(lambda key: ensemble.monte_carlo(key, f, n, summarize=summarize))
        return sample.lower(KEY).compile().memory_analysis().temp_size_in_bytes

    assert temporary(4096) < 1.05 * temporary(32)


@pytest.mark.parametrize(
    ("samples", "kind", "message"),
    [
        (jnp.ones((4, 3, 1)), "logits", "kind='values'"),
        (-jnp.ones((4, 3)), "probabilities", "samples must be in"),
        (jnp.ones((0, 3)), "values", "1 or more"),
    ],
)
def test_misread_samples_are_refused(samples, kind, message):
    with pytest.raises(ValueError, match=message):
        ensemble.uncertainty(samples, kind)


@pytest.mark.parametrize("summarize", [None, "values"])
def test_eager_chunks_and_the_compiled_loop_agree(summarize):
    def run(key):
        return ensemble.monte_carlo(key, jax.random.normal, 11, chunk_size=4, summarize=summarize)

    key = jax.random.key(0)
    np.testing.assert_allclose(*(jax.tree.leaves(f(key)) for f in (run, jax.jit(run))), atol=1e-6)
