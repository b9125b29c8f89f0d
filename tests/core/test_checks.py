import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxreg
from jaxreg._core import checks

KEY, ONES = jax.random.key(0), np.ones(64, np.float32)


@pytest.mark.parametrize("run", [lambda f: f, jax.jit], ids=["eager", "jit"])
def test_a_rounding_past_a_bound_is_the_bound(run):
    drop = run(jaxreg.dropout)
    np.testing.assert_array_equal(drop(KEY, ONES, np.float32(-1e-8)), ONES)
    np.testing.assert_array_equal(drop(KEY, ONES, np.nextafter(np.float32(1), 2)), 0 * ONES)


def test_more_than_a_rounding_is_a_fault():
    for rate in (np.float32(-1e-5), np.float32(1.00001), jnp.bfloat16(-1e-3), np.int32(10)):
        with pytest.raises(ValueError, match="rate must be in"):
            jaxreg.dropout(KEY, ONES, rate)
        assert np.isnan(jax.jit(jaxreg.dropout)(KEY, ONES, rate)).all()


def test_a_traced_knob_keeps_its_gradient_at_the_bounds():
    slope = jax.vmap(jax.grad(lambda rate: checks.probability("rate", rate)))
    np.testing.assert_array_equal(slope(jnp.array([0.0, 0.5, 1.0])), 1)


def test_wide_integers_are_never_wrapped():
    table, ids = np.ones((4, 2)), np.array([2**32 + 1, 1])
    with pytest.raises(ValueError, match="ids holds integers that do not fit"):
        jaxreg.embedding_dropout(KEY, table, ids, 0.0)
    with jax.enable_x64():
        rows = jax.jit(lambda ids: jaxreg.embedding_dropout(KEY, table, ids, 0.0))(ids)
    np.testing.assert_array_equal(rows, [[np.nan] * 2, [1, 1]])
