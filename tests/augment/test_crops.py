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
    assert_within,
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
