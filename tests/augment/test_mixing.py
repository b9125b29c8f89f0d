import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P
from scipy import stats

from jaxreg import augment
from tests.augment.common import KEY, assert_same_law, assert_share, assert_within, boxes, photos

MIXES = [augment.mixup, augment.cutmix, augment.mixup_or_cutmix]
# Examples alternate between class 0, which is black, and class 1, which is white.
LABELS = np.arange(4000) % 2
IMAGES = np.ones((4000, 12, 18, 1), np.float32) * LABELS[:, None, None, None].astype(np.float32)


def taken_from_partner(mix, **options):
    """Each pixel's share, and each label's, that came from the other class."""
    images, labels = mix(KEY, IMAGES, LABELS, num_classes=2, **options)
    return np.abs(images - IMAGES)[..., 0], np.asarray(labels)[np.arange(4000), 1 - LABELS]


@pytest.mark.parametrize("alpha", [0.001, 0.05, 0.2, 0.8, 1.0, 5.0, 1000.0])
def test_mixup_weights_follow_the_beta_law(alpha):
    _, shares = taken_from_partner(augment.mixup, alpha=alpha)
    # Small alphas put most of the mass nearer to 0 or 1 than float32 can tell.
    grid = np.linspace(1e-4, 1 - 1e-4, 500)
    assert_within((shares[:, None] <= grid).mean(0), stats.beta(alpha, alpha).cdf(grid), 0.03)


@pytest.mark.parametrize("mix", MIXES)
def test_labels_hold_the_exact_share_of_pixels(mix):
    pixels, shares = taken_from_partner(mix, alpha=1.0)
    assert shares.std() > 0.1
    assert_within(pixels.mean((1, 2), np.float64), shares, 1e-6)


@pytest.mark.parametrize("mix", MIXES)
def test_neutral_values_mix_nothing(mix):
    for options in ({"alpha": 0.0}, {"alpha": 1.0, "probability": 0.0}):
        pixels, shares = taken_from_partner(mix, **options)
        assert not pixels.any()
        assert not shares.any()


@pytest.mark.parametrize("mix", MIXES)
def test_one_draw_for_the_batch(mix):
    pixels, shares = taken_from_partner(mix, alpha=5.0, per_example=False)
    assert shares[0] > 0
    assert_within(pixels - pixels[0], 0, 1e-6)


def test_cutmix_boxes_follow_the_paper():
    rng = np.random.default_rng(0)
    half = (np.sqrt(rng.beta(0.5, 0.5, (4000, 1))) * [12, 18] / 2).astype(int)
    centre = rng.integers(0, [12, 18], (4000, 2))
    start, stop = np.maximum(centre - half, 0), np.minimum(centre + half, [12, 18])
    expected = np.hstack([start, stop - start])[half.all(1)]
    drawn = np.stack(boxes(taken_from_partner(augment.cutmix, alpha=0.5)[0] == 1))
    for samples, reference in zip(drawn[:, drawn[2] > 0], expected.T, strict=True):
        assert_same_law(samples, reference)


def test_the_switch_gives_each_method_its_share_and_its_alpha():
    options = {"alpha": (3.0, 50.0), "switch_probability": 0.3, "probability": 0.8}
    pixels, shares = taken_from_partner(augment.mixup_or_cutmix, **options)
    pasted = (pixels == 1).any((1, 2))
    blended = (shares > 0) & ~pasted
    assert_share(pasted, 0.8 * 0.3)
    assert_share(blended, 0.8 * 0.7)
    assert stats.kstest(shares[blended], stats.beta(3, 3).cdf).pvalue > 1e-3
    assert 0.4 < shares[pasted].max() < 0.7
    assert np.isin(pixels[pasted], (0, 1)).all()


@pytest.mark.parametrize("count", [1, 3])
def test_bytes_in_any_batch_size_become_floats_on_the_same_scale(count):
    images = photos()[:count]
    mixed, labels = augment.mixup(KEY, images, np.arange(count), alpha=1.0, num_classes=count)
    assert mixed.dtype == np.float32
    assert_within(mixed, np.tensordot(np.asarray(labels), images, 1), 1e-4)


def test_cutmix_keeps_bytes_and_moves_a_mask_alike():
    images, masks = photos(), photos()[..., 0].astype(np.int32)
    mixed, _ = augment.cutmix(KEY, images, np.arange(4), num_classes=4)
    assert mixed.dtype == np.uint8
    assert (mixed != images).any()
    sample = augment.cutmix(KEY, augment.Sample(images, masks))
    np.testing.assert_array_equal(sample.images, mixed)
    np.testing.assert_array_equal(sample.masks, mixed[..., 0])


def test_with_one_method_turned_off_the_other_always_applies():
    for alpha, mix in (((0.0, 1.0), augment.cutmix), ((1.0, 0.0), augment.mixup)):
        shares = taken_from_partner(augment.mixup_or_cutmix, alpha=alpha)[1]
        assert_within(shares, taken_from_partner(mix, alpha=1.0)[1], 1e-6)


@pytest.mark.parametrize("mix", MIXES)
def test_padding_reaches_no_other_row_target_or_gradient(mix):
    """Row 1 is ignored, row 4 is NaN and row 7 is masked."""
    images = np.random.default_rng(0).random((10, 8, 8, 1), np.float32)
    labels, mask = np.array([0, -100, 1, 2, 0, 1, 2, 0, 1, 2]), np.arange(10) != 7
    padded = images.copy()
    padded[[1, 7]], padded[4] = 1e30, np.nan
    real, paired = np.isin(np.arange(10), [1, 4, 7], invert=True), [0, 3, 6, 9]

    def loss(x, alpha, labels, mask):
        mixed, targets = mix(
            KEY, x, labels, alpha=alpha, num_classes=3, ignore_index=-100, mask=mask
        )
        return (mixed[real] ** 2).sum() + (targets**2).sum(), (mixed, targets)

    run = jax.jit(jax.grad(loss, (0, 1), has_aux=True))
    (by_image, by_alpha), (mixed, targets) = jax.device_get(run(padded, 5.0, labels, mask))
    _, whole = jax.device_get(run(images, 5.0, labels.clip(0), np.ones(10, bool)))
    np.testing.assert_array_equal(mixed[paired], whole[0][paired])
    np.testing.assert_array_equal(targets[paired], whole[1][paired])
    np.testing.assert_array_equal(mixed[[1, 2, 4, 5, 7, 8]], padded[[1, 2, 4, 5, 7, 8]])
    np.testing.assert_array_equal(targets[[2, 5, 8]], [[0, 1, 0]] * 3)
    assert not targets[[1, 7]].any()
    assert not by_image[~real].any()
    assert np.isfinite([by_image.sum(), by_alpha]).all()


def test_the_nan_at_the_end_of_a_sequence_or_in_a_target_stays_in_its_row():
    hidden, labels = np.random.default_rng(0).random((4, 6, 2), np.float32), np.eye(4)
    hidden[0, 3:], labels[2] = np.nan, np.nan
    mixed, targets = jax.device_get(augment.mixup(KEY, hidden, labels, alpha=5.0))
    np.testing.assert_array_equal(np.isnan(mixed), np.isnan(hidden))
    np.testing.assert_array_equal(mixed[3], hidden[3])
    np.testing.assert_array_equal(targets[2:], labels[2:])


def test_mixup_of_hidden_sequences_with_a_soft_label_for_each_token():
    hidden = np.random.default_rng(0).normal(size=(5, 7, 32)).astype(np.float32)
    mixed, labels = augment.mixup(KEY, hidden, hidden[..., :3], alpha=2.0)
    assert_within(mixed[..., :3], labels, 1e-6)
    assert np.abs(mixed - hidden).mean() > 0.1


def test_a_traced_label_out_of_range_shows_as_nan():
    mix = jax.jit(lambda y: augment.mixup(KEY, jnp.ones(6), y, num_classes=3)[1])
    assert np.isnan(mix(np.array([3, 0, 0, -1, 2, 2]))).all(1).tolist() == [1, 0, 0, 1, 0, 0]


@pytest.mark.parametrize("axis_type", [AxisType.Auto, AxisType.Explicit], ids=lambda t: t.name)
def test_sharded_images_and_labels_are_never_gathered(axis_type):
    def mix(key, images, labels):
        return augment.mixup_or_cutmix(key, images, labels, num_classes=2)

    sharding = NamedSharding(
        jax.make_mesh((4,), ("data",), (axis_type,), devices=jax.devices("cpu")), P("data")
    )
    arguments = KEY, *jax.device_put((IMAGES, LABELS), sharding)
    compiled = jax.jit(mix).lower(*arguments).compile()
    assert not any(
        name in compiled.as_text() for name in ("all-gather", "all-reduce", "all-to-all")
    )
    for result, expected in zip(compiled(*arguments), mix(KEY, IMAGES, LABELS), strict=True):
        assert result.sharding.is_equivalent_to(sharding, result.ndim)
        assert_within(result, expected, 1e-6)
