import jax
import numpy as np

import jaxreg

KERNEL = np.float32([[0, 1, 0], [0, 0, 0], [0, 1e-30, 2], [-0.0, 0, 0]])
PARAMS = {"a": {"kernel": KERNEL, "bias": np.zeros(3)}, "b\n": np.ones((2, 2))}


def test_counts_exact_zeros_and_dead_units():
    assert jax.jit(jaxreg.sparsity)(PARAMS).layers == {
        "a/kernel": (9, 12, 1, 3),
        "b\n": (0, 4, 0, 2),
    }
    assert jax.jit(jaxreg.sparsity, static_argnums=1)(PARAMS, 0).layers["a/kernel"] == (9, 12, 2, 4)


def test_the_table_is_the_same_from_jit():
    report = jax.jit(jaxreg.sparsity)(PARAMS)
    assert report.fraction == 9 / 16
    assert str(report).splitlines() == [
        "leaf        zeros  share  dead units",
        "a/kernel  9 of 12  75.0%      1 of 3",
        "'b\\n'      0 of 4   0.0%      0 of 2",
        "total     9 of 16  56.2%      1 of 5",
    ]
