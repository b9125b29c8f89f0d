"""Draws the transforms of jaxreg.augment on a photograph.

The photographs come with scikit-learn, under CC BY 2.0: china.jpg by danielbuechele and flower.jpg
by vultilion, both on Flickr.
"""

import argparse
from functools import partial

import jax
import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_sample_images

from jaxreg import augment

# Each is shown with the arguments that follow the images.
FIXED = [
    (augment.flip, {}),
    (augment.rotate, {"degrees": 25}),
    (augment.rotate, {"degrees": 25, "fill": "edge"}),
    (augment.rotate, {"degrees": 25, "fill": "reflect"}),
    (augment.translate, {"x": 30, "y": 15}),
    (augment.zoom, {"factor": 1.6}),
    (augment.shear, {"x": 0.3}),
    (augment.adjust_brightness, {"factor": 0.6}),
    (augment.adjust_contrast, {"factor": 1.8}),
    (augment.adjust_saturation, {"factor": 2.5}),
    (augment.adjust_hue, {"shift": 0.4}),
    (augment.adjust_sharpness, {"factor": 5}),
    (augment.grayscale, {}),
    (augment.invert, {}),
    (augment.solarize, {"threshold": 160}),
    (augment.posterize, {"bits": 2}),
    (augment.equalize, {}),
]
RANDOM = [
    (augment.random_crop, {"padding": 20}),
    (augment.random_resized_crop, {}),
    (augment.random_affine, {}),
    (augment.color_jitter, {}),
    (augment.cutout, {"size": 64}),
    (augment.random_erasing, {"fill": "noise"}),
    (augment.rand_augment, {}),
    (augment.rand_augment, {"convention": "timm"}),
    (augment.trivial_augment, {}),
    (augment.mixup, {"alpha": 1.0}),
    (augment.cutmix, {}),
]
COLUMNS = 6


def caption(transform, options, note=""):
    parts = [f"{name}={value!r}" for name, value in options.items()] + [note]
    return f"{transform.__name__}\n{', '.join(filter(None, parts))}"


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", default="augmentation_gallery.jpg")
    parser.add_argument("--only", default="", help="draw the transforms whose name contains this")
    args = parser.parse_args(argv)

    squares = np.stack(load_sample_images().images)[:, :, 80:507]
    temple, flower = np.asarray(augment.resized_crop(squares, 160))
    tiles = [("original\n", temple)]
    tiles += [(caption(f, o), f(temple, **o)) for f, o in FIXED if args.only in f.__name__]
    tiles += [("", None)] * (-len(tiles) % COLUMNS)
    for index, (transform, options) in enumerate(RANDOM):
        if args.only not in transform.__name__:
            continue
        draw = partial(transform, jax.random.key(index), **options)
        if transform in (augment.mixup, augment.cutmix):
            pairs = np.stack([temple, flower] * (COLUMNS // 2))
            images, labels = draw(pairs, np.arange(COLUMNS) % 2, num_classes=2)
            notes = [f"{share:.0%} flower" for share in labels[:, 1].tolist()]
        else:
            images, notes = draw(np.stack([temple] * COLUMNS)), [""] * COLUMNS
        notes[0] = caption(transform, options, notes[0])
        tiles += zip(notes, images, strict=True)

    rows = len(tiles) // COLUMNS
    figure, axes = plt.subplots(rows, COLUMNS, figsize=(9, 1.8 * rows), layout="constrained")
    for axis, (title, image) in zip(axes.flat, tiles, strict=True):
        axis.set_axis_off()
        axis.set_title(title, fontsize=8)
        if image is not None:
            axis.imshow(np.asarray(image).round().astype(np.uint8))
    figure.savefig(args.output, dpi=80)
    plt.close(figure)
    return tiles


if __name__ == "__main__":
    main()
