import jax
import numpy as np

import jaxreg

KERNEL = np.float32([[0, 1, 0], [0, 0, 0], [0, 1e-30, 2], [-0.0, 0, 0]])
PARAMS = {"a": {"kernel": KERNEL, "bias": np.zeros(3)}, "b\n": np.ones((2, 2))}


def test_counts_exact_zeros_and_dead_units():
    count = jax.jit(lambda params: (jaxreg.sparsity(params), jaxreg.sparsity(params, 0)))
    report, by_row = jax.device_get(count(PARAMS))
    assert report.layers == {"a/kernel": (9, 12, 1, 3), "b\n": (0, 4, 0, 2)}
    assert by_row.layers["a/kernel"] == (9, 12, 2, 4)
    assert report.fraction == 9 / 16
    assert str(report).splitlines() == [
        "leaf        zeros  share  dead units",
        "a/kernel  9 of 12  75.0%      1 of 3",
        "'b\\n'      0 of 4   0.0%      0 of 2",
        "total     9 of 16  56.2%      1 of 5",
    ]


def test_the_counts_of_a_huge_stack_cannot_wrap_around():
    stack = jax.ShapeDtypeStruct((80, 8192, 28672), np.float32)
    [layer] = jax.eval_shape(lambda w: jaxreg.sparsity(w, (0, -1)), stack).layers.values()
    assert layer.zeros.dtype == layer.size.dtype == np.float32
