import jax
import numpy as np
import pytest
from jax.sharding import AxisType
from jax.sharding import PartitionSpec as P

import jaxreg
from tests.noise.test_attention import RATE, assert_close, normal, operands, with_gradients
from tests.programs import collectives

SPEC = P("a", None, "b")


def mesh(axis_type=AxisType.Explicit):
    return jax.set_mesh(jax.make_mesh((2, 2), ("a", "b"), (axis_type,) * 2))


def attend(query, key_, value, bias=None, **options):
    return jaxreg.dropout_attention(
        jax.random.key(0), query, key_, value, RATE, bias=bias, is_causal=True, **options
    )


@pytest.mark.slow
def test_shards_get_their_part_of_the_whole_mask_and_gradient():
    arrays = operands("loop", batch=2)
    bias = normal(arrays[1].shape[1])
    expected = with_gradients(attend, *arrays, bias)
    sharded = jax.shard_map(
        lambda *arrays: attend(*arrays, axis_name=P("a", "b")),
        in_specs=(SPEC, SPEC, SPEC, P()),
        out_specs=SPEC,
    )
    with mesh(AxisType.Auto):
        assert_close(with_gradients(sharded, *jax.device_put(arrays, SPEC), bias), expected)


@pytest.mark.parametrize("shared", [False, True])
def test_shard_map_without_axis_name_repeats_a_mask_only_on_request(shared):
    def f(*arrays):
        return attend(*arrays, broadcast_dropout=shared)

    arrays = [np.repeat(x, 2, 0) for x in operands("whole")]
    expected = np.asarray(f(*arrays))
    with mesh():
        actual = jax.jit(jax.shard_map(f, out_specs=P("a")))(*jax.device_put(arrays, P("a")))
    assert np.allclose(*np.asarray(actual)) == shared
    assert_close([actual], [expected])


@pytest.mark.parametrize("axis_type", [AxisType.Auto, AxisType.Explicit], ids=lambda t: t.name)
def test_tiles_of_a_sharded_batch_and_heads_add_no_collective(axis_type):
    arrays = operands("loop", batch=2)
    with mesh(axis_type):
        gradient = jax.jit(jax.grad(lambda *x: (attend(*x) ** 2).sum(), (0, 1, 2)))
        assert not collectives(gradient.lower(*jax.device_put(arrays, SPEC)).compile())


@pytest.mark.slow
def test_sharded_lengths():
    arrays = operands("loop", batch=2)
    expected = np.asarray(attend(*arrays))
    with mesh():
        actual = attend(*jax.device_put(arrays, P("a", "b")))
    assert actual.sharding.spec[:2] == ("a", "b")
    assert_close([actual], [expected])
