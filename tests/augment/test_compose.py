from functools import partial

import jax
import numpy as np
import pytest
from jax.sharding import PartitionSpec as P

from jaxreg import augment
from tests.augment.common import (
    KEY,
    assert_share,
    assert_uncorrelated,
    assert_within,
    photos,
    ramps,
)


def test_steps_run_in_order():
    pipeline = augment.compose(lambda key, x: x + 1, augment.compose(), lambda key, x: x * 10)
    assert pipeline(KEY, np.arange(3)).tolist() == [10, 20, 30]


def test_steps_get_different_keys():
    images = ramps(4000, 2, 3)
    twice = augment.compose(augment.random_flip, augment.random_flip)(KEY, images)
    assert_share((twice == images).all((1, 2, 3)), 0.5)


def test_random_apply_is_independent_of_the_inner_draws():
    images = ramps(4000, 2, 3)
    changed = (augment.random_apply(augment.random_flip, 0.4)(KEY, images) != images).any((1, 2, 3))
    assert_share(changed, 0.2)
    assert_uncorrelated(changed[1:], changed[:-1])


def test_a_step_needs_no_key():
    pipeline = augment.compose(
        augment.invert, partial(augment.posterize, bits=1), lambda x: x // 128
    )
    np.testing.assert_array_equal(pipeline(KEY, photos()), photos() < 128)
    np.testing.assert_array_equal(
        augment.random_apply(augment.invert, 1.0)(KEY, photos()), ~photos()
    )


@pytest.mark.parametrize("dtype", [np.uint8, np.bool_])
def test_one_image_is_treated_as_the_first_of_a_batch(dtype):
    pipeline = augment.random_apply(partial(augment.random_crop, padding=2), 0.99)
    images = (photos() // 128).astype(dtype)
    np.testing.assert_array_equal(pipeline(KEY, images[0]), pipeline(KEY, images)[0])


@pytest.mark.slow
def test_under_shard_map_each_shard_can_have_its_own_key():
    pipeline = augment.compose(
        augment.random_resized_crop,
        partial(augment.rand_augment, operations=["rotate", "equalize"]),
    )

    @jax.jit
    @jax.shard_map(
        mesh=(mesh := jax.make_mesh((2,), ("data",), devices=jax.devices("cpu"))),
        in_specs=P("data"),
        out_specs=P("data"),
    )
    def sharded(images):
        return pipeline(jax.random.fold_in(KEY, jax.lax.axis_index("data")), images)

    result = np.asarray(sharded(jax.device_put(photos(), jax.NamedSharding(mesh, P("data")))))
    np.testing.assert_array_equal(result[2:], pipeline(jax.random.fold_in(KEY, 1), photos()[2:]))


@pytest.mark.parametrize(
    "transform",
    [
        partial(augment.random_resized_crop, size=8),
        partial(augment.color_jitter, brightness=0.5),
        partial(augment.rand_augment, operations=["rotate", "brightness"]),
        augment.random_apply(augment.random_flip, 0.9),
        lambda key, x: augment.rotate(x, np.arange(4) * 20),
        lambda key, x: augment.cutmix(key, x, np.arange(4), num_classes=4)[0],
    ],
    ids=["crop", "jitter", "policy", "sometimes", "amounts", "cutmix"],
)
def test_the_frames_of_a_clip_share_its_draws(transform):
    clips = np.stack([photos(), photos()[::-1]], 1)
    result, frame = jax.jit(lambda x: (transform(KEY, x), transform(KEY, x[:, 1])))(clips)
    assert_within(result[:, 1], frame, 1)


def test_under_shard_map_no_two_shards_repeat_their_draws():
    def draws(key, x):
        learned = (
            augment.feature_interpolate(key, x[:, 0, 0], x[:, 0]),
            augment.mix_generated(key, x, -x),
        )
        return augment.random_apply(augment.flip)(key, x), *learned

    with jax.set_mesh(jax.make_mesh((2,), ("data",))):
        images = jax.device_put(ramps(128, 2, 3) + 5, P("data"))
        results = jax.jit(jax.shard_map(draws, out_specs=P("data")))(jax.random.key(0), images)
    for result in jax.device_get(results):
        assert (result[:64] != result[64:]).any()


@pytest.mark.slow
def test_a_pipeline_exports_with_a_symbolic_batch():
    pipeline = augment.compose(
        partial(augment.random_resized_crop, size=8),
        partial(augment.random_crop, padding=1),
        augment.random_apply(augment.color_jitter),
        partial(augment.trivial_augment, operations=["rotate", "equalize"]),
        partial(augment.random_erasing, fill="noise"),
    )
    step = jax.jit(lambda x, y: augment.mixup_or_cutmix(KEY, pipeline(KEY, x), y, num_classes=4))
    batch = jax.export.symbolic_shape("b")
    shapes = (
        jax.ShapeDtypeStruct((*batch, 20, 27, 3), np.uint8),
        jax.ShapeDtypeStruct(batch, np.int32),
    )
    exported = jax.export.export(step)(*shapes)
    labels = np.arange(4, dtype=np.int32)
    assert_within(exported.call(photos(), labels)[0], step(photos(), labels)[0], 1)


@pytest.mark.slow
def test_colour_flips_and_warps_export_with_symbolic_sides():
    step = jax.jit(
        augment.compose(augment.color_jitter, augment.random_flip, augment.random_affine)
    )
    shape = jax.ShapeDtypeStruct(jax.export.symbolic_shape("b, h, w, 3"), np.float32)
    images = photos() / np.float32(255)
    assert_within(jax.export.export(step)(KEY, shape).call(KEY, images), step(KEY, images), 1e-5)


def test_a_sharded_height_gives_the_same_result():
    step = jax.jit(augment.compose(augment.random_flip, partial(augment.random_crop, size=5)))
    expected = step(KEY, photos())
    with jax.set_mesh(jax.make_mesh((2, 2), ("data", "rows"))):
        result = step(jax.random.key(0), jax.device_put(photos(), P("data", "rows")))
    np.testing.assert_array_equal(result, expected)
