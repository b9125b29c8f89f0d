"""With a replicated key, a shard gets its part of the whole batch's result."""

import functools
import re

import chex
import jax
import numpy as np
import pytest
from jax.sharding import PartitionSpec as P

from tests.contracts.calls import CALLS
from tests.contracts.row import sampled
from tests.programs import collectives

BY_EXAMPLE = {"x", "images", "labels", "logits", "query", "key_", "key", "value"}
# A group's moments lie within one example, and a transform is called after it is made.
OTHERWISE = ("group_norm", "tracked_group_norm", "embedding_dropout", "augment.random_apply")
NAMES = [n for n, call in CALLS.items() if "axis_name" in call.arguments and n not in OTHERWISE]


def mesh():
    return jax.make_mesh((2, 2), ("a", "b"), devices=jax.devices("cpu"))


@pytest.mark.parametrize("name", [sampled(name, name) for name in NAMES])
def test_shards_agree_with_one_device(name):
    call = CALLS[name]
    batch = {
        key: np.concatenate([value, value[::-1]])
        for key, value in call.arguments.items()
        if key in BY_EXAMPLE and isinstance(value, np.ndarray)
    }

    def run(batch, axis_name):
        result = call.run(**batch, axis_name=axis_name)
        return result[0] if name == "batch_norm" else result

    expected = jax.device_get(jax.jit(run, static_argnums=1)(batch, None))
    split = P(("a", "b"))
    with jax.set_mesh(mesh()):
        batch = jax.device_put(batch, split)
        named, unnamed = (
            jax.jit(jax.shard_map(functools.partial(run, axis_name=axes), out_specs=split)).lower(
                batch
            )
            for axes in (("a", "b"), None)
        )
        compiled = named.compile()
        # The types show how the batch is split, so `axis_name` is needed only to pool or to share.
        if not re.search("Norm|_norm|DropConnect", name) and unnamed.as_text() != named.as_text():
            chex.assert_trees_all_close(
                jax.device_get(unnamed.compile()(batch)), expected, atol=1e-5
            )
        chex.assert_trees_all_close(jax.device_get(compiled(batch)), expected, atol=1e-5)
    needed = ["all-reduce"] if name == "batch_norm" else ["collective-permute"] * ("mix" in name)
    assert collectives(compiled) in (needed, 2 * needed)


def test_random_apply_chooses_the_same_images():
    call, images = CALLS["augment.random_apply"], np.zeros((32, 2, 2, 1), np.float32)
    whole, part = (call.function(**call.arguments | {"axis_name": name}) for name in (None, P("a")))
    expected = jax.device_get(whole(jax.random.key(0), images))
    with jax.set_mesh(mesh()):
        sharded = jax.jit(jax.shard_map(part, out_specs=P("a")))
        result = sharded(jax.random.key(0), jax.device_put(images, P("a")))
    np.testing.assert_array_equal(result, expected)


def test_an_image_cannot_be_split():
    with pytest.raises(ValueError, match="Shard only the batch"):
        CALLS["augment.random_flip"].run(axis_name=P(None, "a"))
