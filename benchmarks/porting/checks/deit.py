"""Each of timm's options is given to the function to which its training script gives it."""

import functools

import jax
import numpy as np
import optax
import timm
import timm.optim
import torch
from PIL import Image
from timm.data import Mixup, create_transform
from timm.data.auto_augment import AugmentOp
from timm.data.distributed_sampler import RepeatAugSampler
from timm.loss import SoftTargetCrossEntropy
from torchvision import transforms

from benchmarks.augment_photos import patches
from benchmarks.porting import compare
from benchmarks.porting.compare import copies, each_pil, normal, same, same_distribution
from benchmarks.porting.pages import KEY, section
from jaxreg import augment

option, difference = section("Line by line"), section("What still differs")
PICTURE = patches(1, 32, 32)[0] // 2 + 40
POLICY = "rand-m9-mstd0.5-inc1"


def stage(kind, size=224, **options):
    """The step of timm's training pipeline whose class has this name, or `None`."""
    steps = create_transform(size, is_training=True, interpolation="bilinear", **options).transforms
    return next((step for step in steps if type(step).__name__ == kind), None)


def timm_mixing(*alphas, **options):
    return Mixup(*alphas, **{"label_smoothing": 0, "num_classes": 2} | options)


def our_mixing(**options):
    return functools.partial(augment.mixup_or_cutmix, num_classes=2, **options)


def moments(images):
    """The mean and deviation of each channel, and the distance from the picture."""
    x = np.float32(images)
    return np.column_stack([x.mean((1, 2)), x.std((1, 2)), np.abs(x - PICTURE).mean((1, 2, 3))])


@option("--scale")
def crop(row):
    x = copies(np.uint8(compare.coordinates(64)), 500)
    theirs = stage("RandomResizedCropAndInterpolation", scale=(0.08, 1.0), ratio=(0.75, 1.33))
    # Two opposite corners of the result tell where its box lay.
    corners = (y[:, [0, -1], [0, -1], :2] for y in (row.ours(x=x), each_pil(theirs, x)))
    same_distribution(*corners)


@option("--hflip")
def flip(row):
    x = copies(np.uint8(compare.coordinates(3)))
    same_distribution(row.ours(x=x), each_pil(stage("RandomHorizontalFlip", hflip=0.5), x))


@option("--aa")
def policy(row):
    x, theirs = copies(PICTURE), stage("RandAugment", 32, auto_augment=row.name.split()[1])
    ours, theirs = row.ours(x=x), each_pil(theirs, x)
    # The noisy magnitudes leave clusters that rounding shifts, so this compares quantiles.
    quantiles = (np.percentile(moments(y), [10, 30, 50, 70, 90], 0) for y in (ours, theirs))
    np.testing.assert_allclose(*quantiles, rtol=0.15, atol=1.5)
    for y in (ours, theirs):
        assert (y[:, 0, 0] == np.array([124, 116, 104])).all(-1).mean() > 0.05


@option("--color-jitter")
def jitter(row):
    assert stage("ColorJitter", color_jitter=0.4, auto_augment=POLICY) is None
    x, theirs = copies(PICTURE), stage("ColorJitter", color_jitter=0.4)
    x = np.float32(x / 255)
    same_distribution(*(moments(255 * y) for y in (row.ours(1, x=x), compare.each(theirs, x))))


@option("--mean")
def normalize(row):
    theirs = stage("Normalize")
    ours = row.ours(x=PICTURE, mean=theirs.mean.numpy(), std=theirs.std.numpy())
    same(ours, theirs(stage("MaybeToTensor")(Image.fromarray(PICTURE))).movedim(0, -1).numpy())


@option("--reprob")
def erasing(row):
    x = np.full((4000, 32, 32, 3), 9, np.float32)
    theirs = compare.each(stage("RandomErasing", re_prob=0.25, re_mode="pixel"), x)
    ours = np.asarray(row.ours(x=x))
    same_distribution(*((y != 9).mean((1, 2, 3)) for y in (ours, theirs)))
    same_distribution(*(y[y != 9][:50_000] for y in (ours, theirs)))


@option("--mixup 0.8", "--mixup 0 ")
def mixing(row):
    alphas = map(float, row.name.split()[1::2])
    ours = compare.own_shares(lambda key, x, y: row.ours(key=key, x=x, y=y))
    same_distribution(ours, compare.their_shares(timm_mixing(*alphas)))


@option("--mixup-prob")
def mixing_probabilities(row):
    ours = compare.own_shares(our_mixing(**row.options(p=0.7, q=0.1)))
    same_distribution(ours, compare.their_shares(timm_mixing(0.8, 1.0, prob=0.7, switch_prob=0.1)))


@option("--mixup-mode")
def one_draw(row):
    x, y = normal(8, 32, 32, 3), np.arange(8) % 2
    _, ours = our_mixing(**row.options())(KEY, x, y)
    _, theirs = timm_mixing(0.8, 1.0, mode="batch")(torch.tensor(x).movedim(-1, 1), torch.tensor(y))
    for targets in (ours, theirs.numpy()):
        same(targets[np.arange(8), y], targets[0, 0])


@option("--smoothing")
def smoothing(row):
    def targets(smoothing):
        np.random.seed(0)
        mix = timm_mixing(0.8, 1.0, label_smoothing=smoothing, num_classes=5)
        return mix(torch.zeros(4, 3, 8, 8), torch.arange(4))[1]

    logits = normal(4, 5)
    theirs = SoftTargetCrossEntropy()(torch.tensor(logits), targets(0.1))
    same(row.ours(logits=logits, targets=targets(0).numpy()).mean(), theirs.numpy())


@functools.cache
def small_deit():
    return timm.create_model(
        "deit_tiny_patch16_224", img_size=32, embed_dim=6, num_classes=5, drop_path_rate=0.1
    )


@option("--drop-path")
def stochastic_depth(row):
    theirs = [getattr(block.drop_path1, "drop_prob", 0) for block in small_deit().blocks]
    same([row.ours(rate=rate).rate for rate in row.ours(1, depth=12)], theirs)


@option("--opt adamw")
def weight_decay(row):
    def values():
        return {name: x.detach().numpy().copy() for name, x in small_deit().named_parameters()}

    for x in small_deit().parameters():
        torch.nn.init.normal_(x)
        x.grad = x.detach().cos()
    params = values()
    timm.optim.create_optimizer_v2(small_deit(), "adamw", lr=0.1, weight_decay=0.05).step()
    ours = row.ours(rate=0.1)
    updates, _ = jax.jit(ours.update)(jax.tree.map(np.cos, params), ours.init(params), params)
    same(optax.apply_updates(params, updates), values())


@option("--crop-pct")
def centre_crop(row):
    x = patches(1, 256, 256)
    theirs = transforms.Compose(create_transform(224, crop_pct=0.875).transforms[:2])
    same(row.ours(x=x), each_pil(theirs, x), 0)


@difference("Input")
def ragged_input(row):
    images = [PICTURE, PICTURE[:20]]
    assert each_pil(stage("RandomResizedCropAndInterpolation"), images).shape == (2, 224, 224, 3)
    crop = functools.partial(augment.random_resized_crop, KEY, images, 224)
    assert compare.raises((TypeError, ValueError), crop)


@option("--train-interpolation")
def interpolation(row):
    x = patches(1, 96, 96) // 2 + 64
    steps = create_transform(40, True, scale=(1, 1), ratio=(1, 1), interpolation="bicubic")
    theirs = np.float32(each_pil(steps.transforms[0], x))
    assert np.abs(augment.resized_crop(x, 40, **row.options()) - theirs).max() <= 1
    assert np.abs(augment.resized_crop(x, 40) - theirs).max() > 1


@difference("Bicubic warps")
def cubics(row):
    """Half a pixel's shift of a line shows the filter's weights, which sum to 1."""
    line = np.eye(1, 9, 4, np.float32).repeat(9, 0)
    theirs = Image.fromarray(line).transform(
        (9, 9), Image.Transform.AFFINE, (1, 0, -0.5, 0, 1, 0), Image.Resampling.BICUBIC
    )
    ours = augment.translate(line[..., None], 0.5, interpolation="bicubic")
    same(np.asarray(theirs)[4, 3:7], np.array([-2, 10, 10, -2]) / 16)
    same(ours[4, 3:7, 0], np.array([-1, 9, 9, -1]) / 16)


@difference("Border of a warp")
def border(row):
    x, hints = np.zeros((4, 32, 32, 3), np.uint8), {"interpolation": Image.Resampling.BILINEAR}
    ours = augment.rand_augment(
        KEY, x, 1, convention="timm", probability=1.0, operations=["rotate"]
    )
    theirs = each_pil(AugmentOp("Rotate", 1.0, 9, hints), x)
    assert set(np.unique(theirs)) == {0, 128} < set(np.unique(ours))


@difference("Mixing partner")
def partner(row):
    def theirs(count):
        mix = timm_mixing(8.0, 0.0, num_classes=count)
        return mix(torch.zeros(count, 3, 8, 8), torch.arange(count))[1].numpy()

    _, ours = augment.mixup(KEY, normal(5, 8, 8, 3), np.arange(5), alpha=8.0, num_classes=5)
    same(ours > 0, np.eye(5) + np.roll(np.eye(5), 1, 0))
    same(theirs(4) > 0, np.eye(4) + np.eye(4)[::-1])
    assert compare.raises(AssertionError, lambda: theirs(5))


@difference("Repeated augmentation")
def repeats(row):
    indices = list(RepeatAugSampler(range(768), num_replicas=1, rank=0))
    assert set(np.unique(indices, return_counts=True)[1]) == {3}
    ours = augment.random_resized_crop(KEY, copies(PICTURE, 3))
    assert len(np.unique(ours, axis=0)) == 3
