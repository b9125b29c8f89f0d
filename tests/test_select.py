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


@pytest.mark.parametrize("wrong", ["kernel", lambda params: params, None, {"a": 1.0}])
def test_other_things_are_not_selectors(wrong):
    with pytest.raises(TypeError, match="select must be a selector"):
        select.mask(wrong, PARAMS)


def test_selectors_are_hashable_and_not_callable():
    assert len({select.weights - select.matching("a"), select.weights - select.matching("a")}) == 1
    assert not callable(select.weights)


def test_describe_keeps_a_name_on_one_line():
    assert len(select.describe(select.weights, {"a\nb": np.ones((1, 1))}).splitlines()) == 3
