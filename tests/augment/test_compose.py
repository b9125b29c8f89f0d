from functools import partial

import jax
import numpy as np
import pytest
from jax.sharding import PartitionSpec as P

from jaxreg import augment
from tests.augment.common import KEY, assert_share, assert_uncorrelated, floats, photos, ramps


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


def geometry(**sampling):
    return (
        partial(augment.random_resized_crop, size=(18, 22), **sampling),
        augment.random_flip,
        partial(augment.random_crop, padding=2),
        augment.random_apply(partial(augment.random_affine, **sampling), 0.8),
    )


def test_the_same_key_moves_a_mask_with_its_image():
    steps = geometry(interpolation="nearest")
    masks = augment.compose(*steps)(KEY, photos()[..., :1].astype(np.int32))
    images = augment.compose(*steps, lambda key, x: x * 255)(KEY, floats(photos()))
    assert masks.dtype == np.int32
    assert len(np.unique(masks)) > 100
    np.testing.assert_array_equal(masks, np.round(images[..., :1]))


def test_a_nearest_mask_stays_on_a_bilinear_image():
    images = ramps(8, 20, 27) + 100
    smooth = np.asarray(augment.compose(*geometry())(KEY, images))
    masks = np.asarray(augment.compose(*geometry(interpolation="nearest"))(KEY, images))
    inside = (smooth > 80) & (masks > 0)
    assert np.median(np.abs(smooth - masks)[inside]) < 0.4


@pytest.mark.parametrize("dtype", [np.uint8, np.bool_])
def test_one_image_is_treated_as_the_first_of_a_batch(dtype):
    pipeline = augment.random_apply(partial(augment.random_crop, padding=2), 0.99)
    images = (photos() // 128).astype(dtype)
    np.testing.assert_array_equal(pipeline(KEY, images[0]), pipeline(KEY, images)[0])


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


def test_one_key_gives_every_frame_of_a_clip_the_same_draws():
    clips = np.stack([photos(), photos()[::-1]], 1)
    result = jax.vmap(augment.random_affine, (None, 1), 1)(KEY, clips)
    np.testing.assert_array_equal(result[:, 1], augment.random_affine(KEY, clips[:, 1]))
