import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from jaxreg import augment
from tests.augment.common import (
    HEIGHT,
    KEY,
    WIDTH,
    assert_equally_likely,
    assert_same_law,
    assert_share,
    assert_uncorrelated,
    assert_uniform,
    assert_within,
    boxes,
    floats,
    photos,
    ramps,
    with_pillow,
)


@pytest.mark.parametrize(("direction", "axis"), [("horizontal", 2), ("vertical", 1)])
def test_each_image_is_flipped_independently(direction, axis):
    images = ramps(4000, 2, 3)
    mirrored = np.flip(images, axis)
    np.testing.assert_array_equal(augment.flip(images, direction), mirrored)
    result = np.asarray(augment.random_flip(KEY, images, 0.3, direction=direction))
    flipped = (result == mirrored).all((1, 2, 3))
    np.testing.assert_array_equal(result[~flipped], images[~flipped])
    assert_share(flipped, 0.3)
    assert_uncorrelated(flipped[1:], flipped[:-1])
    np.testing.assert_array_equal(
        augment.random_flip(KEY, images, 0.0, direction=direction), images
    )


@pytest.mark.parametrize(
    ("sides", "size", "padding", "fill"),
    [
        ((4, 5), (4, 5), (2, 2), (250, 251)),
        ((4, 5), (2, 3), (0, 0), 0),
        ((4, 5), (6, 4), (1, 3), 255),
        ((1, 5), (1, 5), (0, 2), 0),
        ((4, 5), (7, 8), (2, 2), 255),
        ((4, 5), (4, 5), (2, 1), "edge"),
        ((4, 5), (5, 5), (2, 2), "reflect"),
        ((4, 5), (6, 7), (2, 2), "symmetric"),
    ],
)
def test_crop_is_a_uniform_window_of_the_padded_image(sides, size, padding, fill):
    image = np.arange(1, 1 + 2 * np.prod(sides), dtype=np.uint8).reshape(*sides, 2)
    widths = [(n, n) for n in (*padding, 0)]
    if isinstance(fill, str):
        padded = np.pad(image, widths, fill)
    else:
        padded = np.where(np.pad(image, widths), np.pad(image, widths), fill)
    windows = sliding_window_view(padded, (*size, 2)).reshape(-1, *size, 2)
    result = augment.random_crop(
        KEY, np.tile(image, (2000, 1, 1, 1)), size, padding=padding, fill=fill
    )
    matches = (np.asarray(result)[:, None] == windows).all((2, 3, 4))
    assert (matches.sum(1) == 1).all()
    assert_equally_likely(matches.argmax(1), range(len(windows)))


@pytest.mark.parametrize("size", [(HEIGHT, WIDTH), (7, 9), (33, 1)])
@given(
    top=st.integers(0, 9),
    left=st.integers(0, 9),
    height=st.integers(1, 11),
    width=st.integers(1, 18),
)
def test_resized_crop_matches_pillow(size, top, left, height, width):
    def pillow(image):
        cut = image.crop((left, top, left + width, top + height))
        return cut.resize(size[::-1], Image.Resampling.BILINEAR)

    result = augment.resized_crop(photos(), size, box=(top, left, height, width))
    assert_within(result, with_pillow(pillow, photos()), 1)


@pytest.mark.parametrize("size", [(31, 40), (6, 7)])
def test_bicubic_resizing_matches_pillow(size):
    def pillow(image):
        return image.crop((2, 1, 25, 20)).resize(size[::-1], Image.Resampling.BICUBIC)

    grey, options = floats(photos()[..., :1]), {"box": (1, 2, 19, 23), "interpolation": "bicubic"}
    expected = with_pillow(pillow, grey)
    assert_within(augment.resized_crop(grey, size, **options), expected, 1e-5)
    # A sharp edge must saturate, not wrap round. That may happen between the two passes too.
    result = augment.resized_crop(photos()[..., :1], size, **options)
    assert_within(result, 255 * expected.clip(0, 1), 2)


def test_quarter_turns():
    images = np.arange(18).reshape(3, 3, 2) * np.ones((2000, 1, 1, 1), int)
    np.testing.assert_array_equal(augment.rot90(photos(), -1), np.rot90(photos(), -1, (1, 2)))
    turned = np.stack([np.rot90(images[0], turns) for turns in range(4)])
    matches = (np.asarray(augment.random_rot90(KEY, images))[:, None] == turned).all((2, 3, 4))
    assert matches.any(1).all()
    assert_equally_likely(matches.argmax(1), range(4))
    assert_share((augment.random_rot90(KEY, images, 0.4) != images).any((1, 2, 3)), 0.3)


def test_scale_jitter_keeps_the_aspect_and_pads_with_the_fill():
    read = np.asarray(augment.scale_jitter(KEY, ramps(1000, 32, 48), (16, 16), fill=99))
    top, left, height, width = boxes(read[..., 0] != 99)
    rows, y, x = np.arange(1000), top + height // 2, left + width // 2
    step_x = (read[rows, y, x + 1, 0] - read[rows, y, x - 1, 0]) / 2
    step_y = (read[rows, y + 1, x, 1] - read[rows, y - 1, x, 1]) / 2
    assert_within(step_x / step_y, 1, 0.1)
    assert_uniform(3 / step_x, 0.5, 2)
    assert_within(width, np.minimum(48 / step_x, 16), 1)
    small = width < 13
    assert left[small].min() == 0
    assert (left + width)[small].max() == 16


def test_a_resized_crop_with_a_scale_above_one_zooms_out():
    options = {"scale": (4, 4), "ratio": (1, 1), "fill": 0.5}
    result = np.asarray(augment.random_resized_crop(KEY, np.ones((500, 16, 16, 1)), **options))
    top, left, height, width = boxes(result[..., 0] > 0.99)
    assert_within([height, width], 8, 0)
    assert (top.min(), top.max(), left.min(), left.max()) == (0, 8, 0, 8)
    assert (result[result < 0.99] == 0.5).all()


def test_shrinking_is_antialiased():
    stripes = np.tile(np.float32([1, 0, 0]), (6, 30))[..., None]
    assert_within(augment.resized_crop(stripes, (2, 10))[:, 1:-1], 1 / 3, 1e-6)


def test_whole_box_is_the_identity_and_nearest_matches_pillow():
    images = floats(photos())
    np.testing.assert_array_equal(augment.resized_crop(images, (HEIGHT, WIDTH)), images)
    expected = with_pillow(lambda x: x.resize((37, 9), Image.Resampling.NEAREST), photos())
    assert (augment.resized_crop(photos(), (9, 37), interpolation="nearest") == expected).all()


def drawn_boxes(count, **options):
    read = augment.random_resized_crop(
        KEY, ramps(count, 16, 24), interpolation="nearest", **options
    )
    first, last = (np.asarray(read)[:, n, n, ::-1] + (7.5, 11.5) for n in (0, -1))
    return np.concatenate([first, last - first + 1], 1)


def test_random_resized_crop_follows_the_rejection_sampler():
    rng, expected = np.random.default_rng(0), []
    while len(expected) < 3000:
        area, aspect = 16 * 24 * rng.uniform(0.08, 1), np.exp(rng.uniform(-1, 1) * np.log(4 / 3))
        height, width = round((area / aspect) ** 0.5), round((area * aspect) ** 0.5)
        if height <= 16 and width <= 24:
            expected.append((rng.integers(17 - height), rng.integers(25 - width), height, width))
    for samples, reference in zip(drawn_boxes(3000).T, np.transpose(expected), strict=True):
        assert_same_law(samples, reference)


@pytest.mark.parametrize(
    ("ratio", "box"), [((0.5, 1.0), (0, 4, 16, 16)), ((3.0, 4.0), (4, 0, 8, 24))]
)
def test_random_resized_crop_is_central_if_nothing_fits(ratio, box):
    assert (drawn_boxes(3000, scale=(0.9, 1.0), ratio=ratio) == box).all()
