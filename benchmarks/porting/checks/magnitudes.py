"""What a magnitude means in each policy.

The page's formulas are checked against the peers here. That jaxreg's operations equal the peers',
pixel by pixel, is the section "Measured agreement" for RandAugment, and `trivial` below.
"""

import functools

import numpy as np
from PIL import Image
from timm.data import auto_augment
from torchvision.transforms import InterpolationMode, v2

from benchmarks import augment_agreement
from benchmarks.augment_photos import patches
from benchmarks.porting import compare
from benchmarks.porting.compare import copies, each_pil, same, same_distribution
from benchmarks.porting.pages import KEY, section
from jaxreg import augment

check = section("One magnitude, two meanings")
SIDE, NAMES = 100, augment_agreement.NAMES
PICTURE = patches(1, 40, 40)[0] // 4 * 3 + 20
T30, T10 = np.linspace(0, 1, 31), np.arange(11) / 10
# For torchvision, timm and TrivialAugment: the cell, and the size that it states.
FORMULAS = {
    "rotate": {"±30 t": lambda t: 30 * t, "±135 t": lambda t: 135 * t},
    "shear": {"±0.3 t": lambda t: 0.3 * t, "±0.99 t": lambda t: 0.99 * t},
    "translate": {
        "±⌊150/331 t side⌋": lambda t: np.floor(150 / 331 * t * SIDE),
        "±0.45 t side": lambda t: 0.45 * t,
        "±⌊32 t⌋": lambda t: np.floor(32 * t),
    },
    "brightness": {"1 ± 0.9 t": lambda t: 0.9 * t, "1 ± 0.99 t": lambda t: 0.99 * t},
    "posterize": {
        "8 - 4 t, rounded": lambda t: np.round(8 - 4 * t),
        "4 - ⌊4 t⌋": lambda t: 4 - np.floor(4 * t),
        "8 - 6 t, rounded": lambda t: 8 - np.round(6 * t),
    },
    "solarize:": {
        "255 (1 - t)": lambda t: 1 - t,
        "256 - ⌊256 t⌋": lambda t: 256 - np.floor(256 * t),
    },
    "solarize_add": {"⌊110 t⌋": lambda t: np.floor(110 * t)},
}


def torchvision_sizes(policy, name):
    sizes = policy._AUGMENTATION_SPACE[name][0](31, SIDE, SIDE).numpy()
    # In float32, half of 32 pixels falls just short of 16.
    return np.trunc(sizes + 1e-4) if "Translate" in name else sizes


def timm_sizes(name):
    sizes = np.array([auto_augment.LEVEL_TO_ARG[name](level, {})[0] for level in range(11)])
    is_factor = name.startswith(("Brightness", "Contrast", "Color", "Sharpness"))
    return np.abs(sizes - is_factor)


def trivial(name):
    """Each of our results is the peer's at some magnitude, and they are as strong."""
    theirs = v2.TrivialAugmentWide()
    theirs._AUGMENTATION_SPACE = {NAMES[name][0]: theirs._AUGMENTATION_SPACE[NAMES[name][0]]}
    theirs = np.int16(each_pil(theirs, copies(PICTURE, 700)))
    ours = np.int16(augment.trivial_augment(KEY, copies(PICTURE, 700), operations=[name]))
    distinct = np.stack(list({x.tobytes(): x for x in theirs}.values()))
    errors = [(np.abs(x - distinct) > 1).mean((1, 2, 3)).min() for x in ours[:60]]
    # A few magnitudes put whole rows halfway between two pixels.
    assert np.percentile(errors, 90) < 0.02, errors
    same(*(np.abs(y - PICTURE).mean() for y in (ours, theirs)), 0.12)


@check(*FORMULAS)
def formulas(row):
    stated = next(cells for start, cells in FORMULAS.items() if row.name.startswith(start))
    first, second, third = (
        stated.get(cell.replace("\N{MINUS SIGN}", "-")) for cell in row.cells[1:]
    )
    for name in row.code(0):
        in_torchvision, in_timm = NAMES[name]
        same(second(T10), timm_sizes(in_timm))
        if in_torchvision:
            same(first(T30), torchvision_sizes(v2.RandAugment, in_torchvision))
            same(third(T30), torchvision_sizes(v2.TrivialAugmentWide, in_torchvision))
            trivial(name)


@check("t, the share")
def scales(row):
    assert v2.RandAugment().num_magnitude_bins == v2.TrivialAugmentWide().num_magnitude_bins == 31
    assert auto_augment._LEVEL_DENOM == 10


@check("Operations on an image")
def counts(row):
    """Two inversions cancel, so the share that ends inverted tells how many were applied."""
    x = np.zeros((compare.DRAWS, 4, 4, 3), np.uint8)
    theirs = auto_augment.rand_augment_transform("rand-n1", {}, transforms=["Invert"])
    ours = augment.rand_augment(KEY, x, 1, convention="timm", operations=["invert"])
    same_distribution(ours[:, 0, 0], each_pil(theirs, x)[:, 0, 0])
    for count in (1, 2):
        theirs = v2.RandAugment(count, 30)
        theirs._AUGMENTATION_SPACE = {"Solarize": theirs._AUGMENTATION_SPACE["Solarize"]}
        ours = augment.rand_augment(KEY, x[:50] + 9, count, 30, operations=["solarize"])
        same(ours, each_pil(theirs, x[:50] + 9))


@check("With no magnitude")
def fixed_operations(row):
    def names(operations):
        return sorted(name.lower() for name in operations)

    for policy in (v2.RandAugment, v2.TrivialAugmentWide):
        space = policy._AUGMENTATION_SPACE
        assert names(n for n in space if space[n][0](31, SIDE, SIDE) is None) == row.code(1)
    increasing = auto_augment._RAND_INCREASING_TRANSFORMS
    assert names(n for n in increasing if not auto_augment.LEVEL_TO_ARG[n]) == row.code(2)


@check("Default sampling")
def defaults(row):
    for policy in (v2.RandAugment(), v2.TrivialAugmentWide()):
        assert InterpolationMode(policy.interpolation).value == "nearest"
        assert not policy.fill
    theirs = auto_augment.AugmentOp("Rotate", hparams={"magnitude_std": 0}).kwargs
    assert theirs["fillcolor"] == (128,) * 3
    assert set(theirs["resample"]) == {Image.Resampling.BILINEAR, Image.Resampling.BICUBIC}
    x = np.full((8, 16, 16, 3), 255, np.uint8)
    for policy in (augment.rand_augment, augment.trivial_augment):
        assert set(np.unique(policy(KEY, x, operations=["rotate"]))) == {0, 255}
    levels = np.unique(augment.rand_augment(KEY, x, convention="timm", operations=["rotate"]))
    assert levels[0] == 128
    assert len(levels) > 2


@functools.cache
def measured():
    """Runs the comparisons behind both tables, each of which asserts its own bound."""
    tables = [*augment_agreement.policies(), *augment_agreement.distributions()]
    return {next(iter(cells.values())) for cells in tables}


@section("Measured agreement")("")
def agreement(row):
    assert row.name in measured()
