"""Compares a `Sample` with torchvision v2: `python -m benchmarks.augment_samples`.

For each transform it prints the largest difference in the images (in levels), the share of mask
pixels that differ, and the largest difference in boxes and in keypoints (in pixels).
"""

from functools import partial

import numpy as np
import torch
from torchvision import tv_tensors
from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2 import functional as F

from benchmarks.augment_photos import patches
from benchmarks.harness import table
from jaxreg import augment

SIDES = 90, 121
IMAGE = patches(1, *SIDES)[0]
MASK = (np.indices(SIDES) // np.array([[[17]], [[23]]])).sum(0).astype(np.uint8)
BOXES = np.float32([[20, 15, 70, 50], [0, 30, 45.5, 90], [60.25, 40, 100, 75]])
POINTS = np.float32([[40.5, 30.5], [70, 55], [55.25, 42]])
CROP = {"top": 10, "left": 14, "height": 70, "width": 95}
MOVE = partial(F.affine, angle=0, translate=(0, 0), scale=1, shear=0)
SMOOTH = {"interpolation": InterpolationMode.BILINEAR}


def resized(size, interpolation):
    ours = partial(
        augment.resized_crop, size=size, box=[*CROP.values()], interpolation=interpolation
    )
    mode = InterpolationMode(interpolation)
    return ours, partial(F.resized_crop, **CROP, size=size, interpolation=mode)


CASES = {
    "flip": (augment.flip, F.horizontal_flip),
    "vertical flip": (partial(augment.flip, direction="vertical"), F.vertical_flip),
    "rotate": (partial(augment.rotate, degrees=25), partial(F.rotate, angle=25, **SMOOTH)),
    "rot90": (augment.rot90, partial(F.rotate, angle=90, expand=True)),
    "translate": (partial(augment.translate, x=7, y=-4), partial(MOVE, translate=(7, -4))),
    "zoom": (partial(augment.zoom, factor=1.3), partial(MOVE, scale=1.3, **SMOOTH)),
    "shear": (
        partial(augment.shear, x=np.tan(np.radians(10)), y=np.tan(np.radians(5))),
        partial(MOVE, shear=(-10, -5), **SMOOTH),
    ),
    "enlarge": resized((103, 131), "bilinear"),
    "shrink, bicubic": resized((33, 41), "bicubic"),
    "blur": (
        partial(augment.gaussian_blur, sigma=1.7, kernel_size=23),
        partial(F.gaussian_blur, kernel_size=23, sigma=1.7),
    ),
    "gamma": (partial(augment.adjust_gamma, gamma=1.8), partial(F.adjust_gamma, gamma=1.8)),
}


def with_torchvision(transform, name):
    image = transform(torch.from_numpy(IMAGE / np.float32(255)).permute(2, 0, 1))
    image = 255 * image.permute(1, 2, 0).numpy().clip(0, 1)
    if name in ("blur", "gamma"):
        return image, MASK, BOXES, POINTS
    # As an image, since torchvision resizes a Mask by a rule that is half a pixel off its images.
    exact = (
        InterpolationMode.NEAREST_EXACT if "size" in str(transform) else InterpolationMode.NEAREST
    )
    options = {"interpolation": exact} if "interpolation" in str(transform) else {}
    mask = transform(torch.from_numpy(MASK + 1)[None], **options)[0].numpy() - np.uint8(1)
    boxes = tv_tensors.BoundingBoxes(BOXES, format="XYXY", canvas_size=SIDES)
    points = transform(tv_tensors.KeyPoints(POINTS, canvas_size=SIDES)).numpy()
    # Its flips take a keypoint to be a pixel's index, while its other transforms do not.
    points = points + {"flip": (1, 0), "vertical flip": (0, 1)}.get(name, 0)
    return image, mask, transform(boxes).numpy(), points


def compare(name):
    ours, theirs = CASES[name]
    sample = ours(augment.Sample(IMAGE, MASK, BOXES, POINTS))
    image, mask, boxes, points = with_torchvision(theirs, name)
    errors = {
        "images": (np.abs(sample.images - image).max(), 1.5),
        "masks": ((sample.masks != mask).mean(), 0.002),
        "boxes": (np.abs(sample.boxes - boxes).max(), 1e-3),
        "keypoints": (np.abs(sample.keypoints - points).max(), 1e-3),
    }
    assert all(error <= limit for error, limit in errors.values()), (name, errors)
    return {"transform": name} | {field: f"{error:.2g}" for field, (error, _) in errors.items()}


if __name__ == "__main__":
    print(table([compare(name) for name in CASES]))
