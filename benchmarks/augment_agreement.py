"""Checks jaxreg.augment against torchvision and timm: `python -m benchmarks.augment_agreement`.

Random draws differ between libraries. So each operation of each policy is forced on both sides and
compared pixel by pixel, and random boxes and weights are compared by their distributions.
"""

import random
import re
from pathlib import Path

import jax
import numpy as np
import timm.data
import torch
from PIL import Image
from scipy import stats
from timm.data.auto_augment import AugmentOp
from torchvision.transforms import v2

from benchmarks.augment_photos import patches
from benchmarks.harness import table
from jaxreg import augment

KEY, DRAWS = jax.random.key(0), 4000
PICTURE = patches(1, 200, 301)[0] // 4 * 3 + 20
NAMES = {
    "rotate": ("Rotate", "Rotate"),
    "shear_x": ("ShearX", "ShearX"),
    "shear_y": ("ShearY", "ShearY"),
    "translate_x": ("TranslateX", "TranslateXRel"),
    "translate_y": ("TranslateY", "TranslateYRel"),
    "brightness": ("Brightness", "BrightnessIncreasing"),
    "contrast": ("Contrast", "ContrastIncreasing"),
    "saturation": ("Color", "ColorIncreasing"),
    "sharpness": ("Sharpness", "SharpnessIncreasing"),
    "autocontrast": ("AutoContrast", "AutoContrast"),
    "equalize": ("Equalize", "Equalize"),
    "posterize": ("Posterize", "PosterizeIncreasing"),
    "solarize": ("Solarize", "SolarizeIncreasing"),
    "solarize_add": (None, "SolarizeAdd"),
    "invert": (None, "Invert"),
}


def torchvision_operation(name, magnitude):
    transform = v2.RandAugment(1, magnitude)
    transform._AUGMENTATION_SPACE = {name: transform._AUGMENTATION_SPACE[name]}
    return transform


def timm_operation(name, magnitude):
    options = {"interpolation": Image.Resampling.BILINEAR, "img_mean": (128,) * 3}
    return AugmentOp(name, 1.0, magnitude, options)


def worst_share(name, convention, their_operation, their_name, magnitudes):
    """The largest share of values that differ by over one level, at any magnitude or sign."""
    shares = []
    for magnitude in magnitudes:
        options = {"convention": convention, "probability": 1.0, "operations": [name]}
        ours = augment.rand_augment(KEY, np.stack([PICTURE] * 6), 1, magnitude, **options)
        operation = their_operation(their_name, magnitude)
        theirs = np.stack([operation(Image.fromarray(PICTURE)) for _ in range(14)])
        theirs = np.stack(list({x.tobytes(): x for x in theirs}.values())).astype(np.int16)
        shares += [(np.abs(x - theirs) > 1).mean((1, 2, 3)).min() for x in np.asarray(ours)]
    assert max(shares) < 0.02, (name, convention, max(shares))
    return f"{max(shares):.2%}"


def policies():
    for name, (in_torchvision, in_timm) in NAMES.items():
        row = {"operation": name}
        if in_torchvision:
            # At these slopes, whole rows lie exactly halfway between two pixels.
            magnitudes = [m for m in range(31) if m % 4 or "shear" not in name]
            row["torchvision"] = worst_share(
                name, "torchvision", torchvision_operation, in_torchvision, magnitudes
            )
        yield row | {"timm": worst_share(name, "timm", timm_operation, in_timm, range(11))}


def distributions():
    ramp = np.arange(48 * 64, dtype=np.float32).reshape(48, 64, 1)
    ramps, labels = np.stack([ramp + 1] * DRAWS), np.arange(DRAWS) % 2
    tensor, pair = torch.from_numpy(ramp + 1).permute(2, 0, 1), torch.arange(2)

    def cropped_area(images):
        rows, columns = np.divmod(np.asarray(images).reshape(DRAWS, -1) - 1, 64)
        return (np.ptp(rows, axis=1) + 1) * (np.ptp(columns, axis=1) + 1)

    def erased_area(images):
        return (np.asarray(images).reshape(DRAWS, -1) == 0).sum(1)

    def each(transform):
        return np.stack([transform(tensor.clone()) for _ in range(DRAWS)])

    def our_shares(mix, **options):
        return mix(KEY, ramps, labels, num_classes=2, **options)[1][np.arange(DRAWS), labels]

    def their_shares(mix):
        return [float(mix(torch.stack([tensor] * 2), pair)[1][0, 0]) for _ in range(DRAWS)]

    crop = v2.RandomResizedCrop((48, 64), interpolation=v2.InterpolationMode.NEAREST_EXACT)
    ours_cropped = augment.random_resized_crop(KEY, ramps, interpolation="nearest")
    ours_erased = erased_area(augment.random_erasing(KEY, ramps))
    timm_erasing = timm.data.random_erasing.RandomErasing(device="cpu")
    timm_mix = timm.data.Mixup(0.8, 1.0, label_smoothing=0, num_classes=2)
    for what, peer, ours, theirs in (
        (
            "area of a resized crop",
            "torchvision",
            cropped_area(ours_cropped),
            cropped_area(each(crop)),
        ),
        ("erased area", "torchvision", ours_erased, erased_area(each(v2.RandomErasing()))),
        ("erased area", "timm", ours_erased, erased_area(each(timm_erasing))),
        (
            "mixup's label",
            "torchvision",
            our_shares(augment.mixup),
            their_shares(v2.MixUp(alpha=0.2, num_classes=2)),
        ),
        (
            "CutMix's label",
            "torchvision",
            our_shares(augment.cutmix),
            their_shares(v2.CutMix(num_classes=2)),
        ),
        ("the switch's label", "timm", our_shares(augment.mixup_or_cutmix), their_shares(timm_mix)),
    ):
        test = stats.ks_2samp(*(np.round(np.asarray(x, np.float64), 4) for x in (ours, theirs)))
        assert test.pvalue > 1e-3, (what, peer, test)
        yield {
            "quantity": what,
            "peer": peer,
            "distance": f"{test.statistic:.3f}",
            "p": f"{test.pvalue:.2f}",
        }


def main():
    for seed in (random.seed, np.random.seed, torch.manual_seed):
        seed(0)
    page = Path(__file__).parent.parent / "docs" / "porting-deit.md"
    for check in (policies, distributions):
        name, body = check.__name__, table(list(check()))
        print(body)
        marked = re.compile(rf"(<!-- {name} -->\n).*(<!-- /{name} -->)", re.DOTALL)
        page.write_text(marked.sub(rf"\g<1>{body}\n\g<2>", page.read_text("utf-8")), "utf-8")


if __name__ == "__main__":
    main()
