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
    (augment.rotate, {"degrees": 25, "fill": "reflect"}),
    (augment.translate, {"x": 30, "y": 15}),
    (augment.zoom, {"factor": 1.6}),
    (augment.shear, {"x": 0.3}),
    (augment.adjust_brightness, {"factor": 0.6}),
    (augment.adjust_contrast, {"factor": 1.8}),
    (augment.adjust_saturation, {"factor": 2.5}),
    (augment.adjust_gamma, {"gamma": 2.5}),
    (augment.adjust_hue, {"shift": 0.4}),
    (augment.adjust_sharpness, {"factor": 5}),
    (augment.gaussian_blur, {"sigma": 2}),
    (augment.grayscale, {}),
    (augment.solarize, {"threshold": 160}),
    (augment.posterize, {"bits": 2}),
    (augment.equalize, {}),
]
RANDOM = [
    (augment.random_crop, {"padding": 20}),
    (augment.random_resized_crop, {}),
    (augment.scale_jitter, {}),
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
move = augment.compose(
    partial(augment.random_resized_crop, scale=(0.5, 1)), augment.random_flip, augment.random_affine
)


def caption(transform, options):
    return "\n".join([transform.__name__, *(f"{k}={value!r}" for k, value in options.items())])


def annotated(flower):
    """The flower with a mask of its petals, the box round them, and a keypoint at its heart."""
    petals = flower[..., 0] > flower[..., 2].astype(int) + 40
    y, x = petals.nonzero()
    box, heart = [x.min(), y.min(), x.max() + 1, y.max() + 1], [x.mean(), y.mean()]
    sample = augment.Sample(flower, petals.astype(np.uint8), np.array([box]), np.array([heart]))
    return jax.tree.map(lambda field: np.stack([field] * COLUMNS), sample)


def gallery(only):
    """Yields the rows. Each has a label, and pairs of a title and an image or a `Sample`."""
    squares = np.stack(load_sample_images().images)[:, :, 80:507]
    temple, flower = np.asarray(augment.resized_crop(squares, 160))
    tiles = [("original", temple)]
    tiles += [(caption(f, o), f(temple, **o)) for f, o in FIXED if only in f.__name__]
    yield from (("", tiles[start : start + COLUMNS]) for start in range(0, len(tiles), COLUMNS))
    for index, (transform, options) in enumerate(RANDOM):
        if only not in transform.__name__:
            continue
        draw = partial(transform, jax.random.key(index), **options)
        if transform in (augment.mixup, augment.cutmix):
            pairs = np.stack([temple, flower] * (COLUMNS // 2))
            images, labels = draw(pairs, np.arange(COLUMNS) % 2, num_classes=2)
            titles = [f"{share:.0%} flower" for share in labels[:, 1].tolist()]
        else:
            images, titles = draw(np.stack([temple] * COLUMNS)), [""] * COLUMNS
        yield caption(transform, options), list(zip(titles, images, strict=True))
    if only in "Sample":
        moved = jax.device_get(move(jax.random.key(0), annotated(flower)))
        samples = [jax.tree.map(lambda field, i=i: field[i], moved) for i in range(COLUMNS)]
        yield "Sample\ncrop, flip, affine", [("", sample) for sample in samples]


def show(axis, tile):
    sample = tile if isinstance(tile, augment.Sample) else augment.Sample(tile)
    axis.imshow(np.asarray(sample.images).round().astype(np.uint8), extent=(0, 160, 160, 0))
    if sample.masks is not None:
        centres, [(x0, y0, x1, y1)] = np.arange(160) + 0.5, sample.boxes
        axis.contour(centres, centres, sample.masks == 1, [0.5], colors="cyan", linewidths=1)
        axis.add_patch(plt.Rectangle((x0, y0), x1 - x0, y1 - y0, fill=False, color="white"))
        axis.plot(*sample.keypoints[sample.keypoints_valid].T, "w+")


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", default="augmentation_gallery.jpg")
    parser.add_argument("--only", default="", help="draw the transforms whose name contains this")
    args = parser.parse_args(argv)

    rows = list(gallery(args.only))
    size = 10.5, 1.65 * len(rows)
    figure, axes = plt.subplots(
        len(rows), COLUMNS, figsize=size, layout="constrained", squeeze=False
    )
    for line, (label, tiles) in zip(axes, rows, strict=True):
        # A label stands beside its row, where it cannot be taken for another's.
        line[0].set_ylabel(label, rotation=0, ha="right", va="center", fontsize=10)
        for axis in line:
            axis.set(xticks=[], yticks=[], frame_on=False)
        for axis, (title, tile) in zip(line, tiles, strict=False):
            axis.set_title(title.replace("\n", ", ").replace(", ", "\n", 1), fontsize=8, pad=2)
            show(axis, tile)
    figure.savefig(args.output, dpi=80)
    plt.close(figure)
    return [tile for _, tiles in rows for tile in tiles]


if __name__ == "__main__":
    main()
