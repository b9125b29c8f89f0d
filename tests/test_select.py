import pickle
import weakref

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx
from hypothesis import given
from hypothesis import strategies as st

from jaxreg import select
from jaxreg._core import leaves

PARAMS = {name: {"kernel": np.ones((2, 2)), "bias": np.ones(2)} for name in "abc"}


def chosen(selector, params):
    return {path for path, pick in leaves.flatten(select.mask(selector, params)) if pick}


def test_attention_biases_are_not_weights_in_either_api():
    linen = jax.eval_shape(nn.MultiHeadAttention(2).init, jax.random.key(0), jnp.ones((1, 3, 4)))
    module = nnx.eval_shape(lambda: nnx.MultiHeadAttention(2, 4, rngs=nnx.Rngs(0)))
    kernels = {f"{name}/kernel" for name in ("query", "key", "value", "out")}
    for params in (linen["params"], nnx.state(module, nnx.Param), module):
        assert chosen(select.weights, params) == kernels
        assert chosen(select.matching("value/*"), params) == {"value/kernel", "value/bias"}


def test_partitioned_and_scanned_parameters():
    boxed = {name: nn.Partitioned(np.ones((3, 2)), (None, "a")) for name in ("scale", "embedding")}
    assert chosen(select.weights, boxed) == {"embedding"}
    assert chosen({"scale": True, "embedding": False}, boxed) == {"scale"}


def test_a_bare_array_is_taken_whole_and_only_floats_are_taken():
    assert select.mask(select.weights, np.ones(3)) is True
    mixed = {"w": np.ones((2, 2)), "n": np.ones((2, 2), int), "key": jax.random.key(0), "f": abs}
    assert chosen(select.everything, mixed) == {"w"}


@given(*[st.sets(st.sampled_from("abc"), min_size=1)] * 2)
def test_operators_are_those_of_sets(left, right):
    a, b = (select.matching(*(f"{name}/kernel" for name in names)) for names in (left, right))
    for selector, names in ((a | b, left | right), (a & b, left & right), (a - b, left - right)):
        expected = {f"{name}/kernel" for name in names} | {"a/bias"}
        assert chosen(selector | select.matching("a/bias"), PARAMS) == expected


def test_a_boolean_pytree_may_be_a_prefix():
    assert chosen(select.weights & {"a": True, "b": False, "c": False}, PARAMS) == {"a/kernel"}
    with pytest.raises(ValueError, match="no entry for the leaf 'b/bias'"):
        select.mask({"a": True}, PARAMS)


@pytest.mark.parametrize(
    "selector", [select.matching("kernal"), select.weights - select.matching("d/*"), False]
)
def test_matching_nothing_is_an_error_that_lists_the_leaves(selector):
    with pytest.raises(ValueError, match=r"(?s)matches no.*'a/kernel' \(2, 2\)"):
        select.mask(selector, PARAMS)


def test_a_leaf_hidden_by_optax_partition_is_no_misspelling():
    params = PARAMS | {"a": {"kernel": optax.MaskedNode()}}
    assert chosen(select.weights - select.matching("a/*"), params) == {"b/kernel", "c/kernel"}


def test_a_part_of_a_partition_may_hold_nothing_selected_but_a_misspelling_is_still_found():
    biases = {"a": {"kernel": optax.MaskedNode(), "bias": np.ones(2)}, "b": optax.MaskedNode()}
    for selector in select.weights, select.matching("b/deep/*"), select.matching("a/kernel"):
        assert chosen(selector, biases) == set()
    with pytest.raises(ValueError, match="matches no"):
        select.mask(select.matching("a/kernel/*"), biases)


@pytest.mark.parametrize(
    ("shapes", "expected"),
    [
        ({"w": (4, 6), "a": (4, 2), "b": (2, 6)}, "w a b"),
        ({"mean": (4, 6), "log_var": (4, 6), "beta": (4, 6)}, "mean log_var beta"),
        ({"embed": (9, 4), "wq": (3, 4, 4), "attn_norm": (3, 4), "rms_weight": (3, 4)}, "embed wq"),
        ({"ln/scale": (3, 4), "up/kernel": (3, 4, 6), "odd/weight": (3, 4)}, "up/kernel"),
        ({"router.weight": (3, 4), "experts.up": (3, 6, 4)}, "router.weight experts.up"),
        ({"c.weight": (6, 4, 3), "c.bias": (6, 1), "fc.weight": (6, 4)}, "c.weight fc.weight"),
        ({"ada_norm.weight": (8, 4), "ada_norm.bias": (8,)}, "ada_norm.weight"),
        ({"norm_proj.weight": (8, 4), "scale_kernel": (4, 4)}, "norm_proj.weight scale_kernel"),
        ({"dense/kernel:0": (3, 4, 6), "dense/bias:0": (3, 6)}, "dense/kernel:0"),
    ],
    ids=str,
)
def test_weights_among_misleading_names(shapes, expected):
    params = {path: np.ones(shape) for path, shape in shapes.items()}
    assert chosen(select.weights, params) == set(expected.split())


def test_predicates_and_mask_functions():
    expected = {"a/kernel", "b/kernel", "c/kernel"}
    assert chosen(lambda path, leaf: leaf.ndim == 2, PARAMS) == expected
    assert chosen(lambda params: jax.tree.map(lambda w: w.ndim == 2, params), PARAMS) == expected
    assert chosen(select.mask(select.weights), PARAMS) == expected
    assert chosen(~select.weights & (lambda path, _: path[0] == "b"), PARAMS) == {"b/bias"}


def lora():
    return nnx.Sequential(nnx.LoRALinear(2, 2, lora_rank=1, rngs=nnx.Rngs(0)))


@pytest.mark.parametrize(
    "filter",
    [
        nnx.LoRAParam,
        ...,
        nnx.PathContains("lora"),
        nnx.All(nnx.PathContains(0), nnx.Not(nnx.LoRAParam)),
        (nnx.LoRAParam, nnx.PathContains("bias")),
    ],
    ids=str,
)
def test_an_nnx_filter_picks_what_it_picks_in_nnx(filter):
    model = nnx.eval_shape(lora)
    expected = {leaf.path for leaf in leaves.flatten(nnx.state(model, filter))}
    assert chosen(filter, model) == chosen(filter, nnx.state(model)) == expected


def test_a_filter_of_types_is_refused_on_bare_arrays():
    with pytest.raises(ValueError, match="reads NNX variables"):
        select.mask(nnx.All(nnx.Not(nnx.LoRAParam)), PARAMS)


@pytest.mark.parametrize(
    "wrong",
    [
        "kernel",
        lambda params: params,
        lambda path: "a" in path,
        lambda _, w: w > 0,
        None,
        {"a": 1.0},
    ],
)
def test_other_things_are_not_selectors(wrong):
    with pytest.raises(TypeError, match="select must"):
        select.mask(wrong, PARAMS)


def test_selectors_are_values_and_not_callable():
    def make():
        return ~(select.weights - select.matching("a") | nnx.LoRAParam) & {"a": True}

    assert len({make(), make(), pickle.loads(pickle.dumps(make()))}) == 1
    assert not callable(select.weights)


def test_describe_keeps_a_name_on_one_line():
    assert len(select.describe(select.weights, {"a\nb": np.ones((1, 1))}).splitlines()) == 3


def test_trees_of_one_structure_are_told_apart_and_not_kept_alive():
    matrix = np.ones((2, 2))
    for leaf, expected in [(matrix, {"w"}), (np.ones(2), set()), (np.ones((2, 2), int), set())]:
        assert chosen(select.weights, {"kernel": matrix, "w": leaf}) == {"kernel"} | expected
    reference = weakref.ref(matrix)
    del matrix
    assert reference() is None
