"""Masks, boxes and keypoints stay on what they label."""

from functools import partial

import jax
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

from jaxreg import augment
from jaxreg.augment import Sample
from tests.augment.common import KEY, assert_within, photos

GEOMETRY = [
    partial(augment.random_resized_crop, size=(40, 47), scale=(0.5, 1.5)),
    partial(augment.scale_jitter, size=(44, 39), scale=(0.8, 1.5)),
    partial(augment.random_crop, padding=(5, 9)),
    augment.random_flip,
    partial(augment.random_flip, direction="vertical"),
    augment.rot90,
    augment.compose(partial(augment.resized_crop, size=42), augment.random_rot90),
    partial(augment.random_affine, max_degrees=40, max_translate=0.2, max_shear=0.3),
    augment.random_apply(augment.random_rotate),
    partial(augment.rand_augment, operations=["rotate", "shear_y", "translate_x", "identity"]),
]


def scenes(count=64, height=41, width=50):
    """A rectangle in the mask, in a box, and in channel 0. Channel 1 has a spot on its keypoint."""
    rng = np.random.default_rng(0)
    corner = rng.integers(2, 24, (count, 1, 2))
    boxes = np.concatenate([corner, corner + rng.integers(8, 16, (count, 1, 2))], -1)
    points = (boxes[..., :2] + boxes[..., 2:]) / 2
    pixels = np.stack(np.meshgrid(np.arange(width), np.arange(height)), -1) + 0.5
    masks = ((pixels > boxes[:, None, :, :2]) & (pixels < boxes[:, None, :, 2:])).all(-1)
    spots = np.exp(-((pixels - points[:, None]) ** 2).sum(-1) / 8)
    images = np.stack([masks, spots], -1).astype(np.float32)
    return Sample(images, 7 * masks.astype(np.uint8), boxes, points)


@pytest.mark.parametrize("steps", np.random.default_rng(0).permutation(10).reshape(5, 2).tolist())
def test_annotations_follow_their_pixels_through_a_pipeline(steps):
    pipeline = augment.compose(*(GEOMETRY[step] for step in steps))
    moved, alone = (jax.device_get(jax.jit(pipeline)(KEY, x)) for x in (scenes(), scenes().images))
    np.testing.assert_array_equal(moved.images, alone)
    assert (moved.masks.shape, moved.masks.dtype) == (alone.shape[:3], np.uint8)
    assert set(np.unique(moved.masks)) <= {0, 7, 255}
    assert (moved.masks[alone[..., 0] > 0.95] == 7).mean() > 0.995
    assert (moved.masks[alone[..., 0] < 0.05] == 7).mean() < 0.001
    centred = 0
    for image, mask, (box,), (point,), (has_box,), (has_point,) in zip(
        *jax.tree.leaves(moved), strict=True
    ):
        if (pixels := np.argwhere(mask == 7)[:, ::-1] + 0.5).size:
            # Each nearest sampling can shift the mask by half a pixel, which zooming enlarges.
            assert has_box
            assert (pixels > box[:2] - 1).all()
            assert (pixels < box[2:] + 1).all()
        x, y = point.astype(int)
        if has_point and 0 < x < mask.shape[1] - 1 and 0 < y < mask.shape[0] - 1:
            peak = np.unravel_index(image[..., 1].argmax(), mask.shape)[::-1]
            assert_within(np.add(peak, 0.5), point, 1.5)
            centred += 1
    assert centred > 32


def test_boxes_are_clipped_hulls_and_what_leaves_is_flagged():
    boxes = [[2, 1, 6, 3], [0, 0, 2, 2], [5, 0, 9, 4], [3, 1, 5, 2]]
    points = [[2.5, 0.5], [0.5, 1], [4, 2], [np.nan, 0]]
    sample = Sample(np.ones((4, 10, 1)), np.ones((4, 10), int), boxes, points, ignore_index=-1)
    moved = augment.translate(sample.replace(boxes_valid=[1, 1, 1, 0]), -2, 1)
    assert moved.boxes.tolist() == [[0, 2, 4, 4], [0, 0, 0, 0], [3, 1, 7, 4], [0, 0, 0, 0]]
    assert moved.boxes_valid.tolist() == [True, False, True, False]
    assert moved.keypoints[:3].tolist() == [[0.5, 1.5], [-1.5, 2], [2, 3]]
    assert moved.keypoints_valid.tolist() == [True, False, True, False]
    assert moved.masks[:2].tolist() == [[-1] * 10, [1] * 8 + [-1] * 2]
    back = augment.translate(moved, 2, -1)
    assert back.keypoints_valid.tolist() == [True, False, True, False]
    turned = augment.rotate(Sample(np.ones((10, 10, 1)), boxes=[[4, 3, 6, 7]]), 45)
    assert_within(turned.boxes, [5 + 3 * 0.5**0.5 * np.array([-1, -1, 1, 1])], 1e-5)


def test_only_a_mirror_image_swaps_left_and_right():
    points, flags = np.float32([[1, 1], [4, 2], [3, 3]]), np.array([True, False, True])
    sample = Sample(
        np.ones((4, 10, 1)), None, None, points, keypoints_valid=flags, flip_pairs=[(0, 1)]
    )
    for mirrored in augment.flip(sample), augment.affine(sample, [[-1, 0, 0], [0, 1, 0]]):
        assert mirrored.keypoints.tolist() == [[6, 2], [9, 1], [7, 3]]
        assert mirrored.keypoints_valid.tolist() == [False, True, True]
    assert augment.rotate(sample, 180).keypoints.tolist() == [[9, 3], [6, 2], [7, 1]]
    np.testing.assert_array_equal(augment.random_flip(KEY, sample, 0.0).keypoints, points)


@pytest.mark.parametrize(("dtype", "outside"), [(bool, False), (np.float16, 255)])
def test_masks_with_channels_are_not_blended_or_reflected(dtype, outside):
    masks = (photos() > 128).astype(dtype)
    moved = augment.translate(Sample(photos(), masks), 2.25, fill="reflect").masks
    assert moved.dtype == dtype
    np.testing.assert_array_equal(moved[:, :, 2:], masks[:, :, :-2])
    assert (moved[:, :, :2] == outside).all()


def test_colour_blur_and_erasing_touch_only_the_images():
    pipeline = augment.compose(
        partial(augment.color_jitter, contrast=0.5),
        partial(augment.random_blur, kernel_size=3),
        partial(augment.trivial_augment, operations=["solarize"]),
        augment.random_erasing,
    )
    sample = scenes(4)
    changed = jax.jit(pipeline)(KEY, sample)
    assert (changed.images != sample.images).any()
    for new, old in zip(*(jax.tree.leaves(s)[1:] for s in (changed, sample)), strict=True):
        np.testing.assert_array_equal(new, old)


def test_a_sample_of_clips_is_a_carry_for_scan():
    clips = jax.tree.map(lambda x: x.reshape(4, 2, *x.shape[1:]), augment.flip(scenes(8)))
    fresh = Sample(clips.images, clips.masks, clips.boxes, clips.keypoints)
    twice, _ = jax.lax.scan(lambda s, _: (augment.random_flip(KEY, s), None), fresh, length=2)
    jax.tree.map(np.testing.assert_array_equal, twice, clips)


@pytest.mark.parametrize("axis_type", [AxisType.Auto, AxisType.Explicit], ids=lambda t: t.name)
@pytest.mark.slow
def test_every_field_stays_sharded(axis_type):
    step = jax.jit(augment.compose(augment.random_apply(augment.random_affine)))
    sharding = NamedSharding(jax.make_mesh((4,), ("data",), (axis_type,)), P("data"))
    result = step(KEY, jax.device_put(scenes(4), sharding))
    for field, expected in zip(*map(jax.tree.leaves, (result, step(KEY, scenes(4)))), strict=True):
        assert field.sharding.is_equivalent_to(sharding, field.ndim)
        assert_within(field, expected, 1e-5)
