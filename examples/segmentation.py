"""Trains a small network to segment shapes, and draws its batches before and after augmentation.

One call moves each image together with its mask, its boxes and the tips of its triangles.
"""

import argparse
from functools import partial

import flax.linen as nn
import jax
import matplotlib.pyplot as plt
import numpy as np
import optax

import jaxreg
from jaxreg import augment

SIDE, SHAPES, CLASSES, IGNORED = 48, 3, 3, 255
pipeline = augment.compose(
    partial(augment.random_resized_crop, scale=(0.5, 1.0)),
    augment.random_flip,
    partial(augment.random_affine, max_degrees=25, max_translate=0.1),
    partial(augment.color_jitter, brightness=0.4, contrast=0.4, saturation=0.4, hue=0.5),
)


def scenes(seed, count):
    """Up to three discs (class 1) and triangles (class 2) of any colour, on a noisy ground."""
    rng = np.random.default_rng(seed)
    y, x = np.indices((SIDE, SIDE)) + 0.5
    images = rng.uniform(20, 90, (count, 1, 1, 3)) + rng.normal(0, 8, (count, SIDE, SIDE, 3))
    masks = np.zeros((count, SIDE, SIDE), np.uint8)
    centres, radii = (
        rng.uniform(10, SIDE - 10, (count, SHAPES, 2)),
        rng.uniform(5, 9, (count, SHAPES)),
    )
    classes = rng.integers(1, CLASSES, (count, SHAPES))
    present = np.arange(SHAPES) < rng.integers(1, SHAPES + 1, (count, 1))
    for index in zip(*present.nonzero(), strict=True):
        u, v = (x - centres[index][0]) / radii[index], (y - centres[index][1]) / radii[index]
        inside = u**2 + v**2 < 1 if classes[index] == 1 else (2 * abs(u) < v + 1) & (v < 1)
        images[index[0], inside], masks[index[0], inside] = rng.uniform(90, 250, 3), classes[index]
    return augment.Sample(
        images.clip(0, 255).astype(np.uint8),
        masks,
        boxes=np.concatenate([centres - radii[..., None], centres + radii[..., None]], -1),
        keypoints=centres - radii[..., None] * (0, 1),
        boxes_valid=present,
        keypoints_valid=present & (classes == 2),
        ignore_index=IGNORED,
    )


class Network(nn.Module):
    @nn.compact
    def __call__(self, images):
        fine = nn.relu(nn.Conv(8, (3, 3))(images / 128 - 1))
        x = nn.relu(nn.Conv(16, (3, 3), strides=2)(fine))
        for dilation in (1, 2, 2):
            x += nn.relu(nn.Conv(16, (3, 3), kernel_dilation=dilation)(x))
        x = x.repeat(2, 1).repeat(2, 2)
        return nn.Dense(CLASSES)(nn.relu(nn.Dense(16)(fine) + x))


def train(batch, steps, transform):
    """The mean intersection over union of the two kinds of shape, on new scenes."""
    tx = optax.adam(optax.cosine_decay_schedule(1e-2, steps))

    def loss(params, sample):
        logits = Network().apply(params, sample.images)
        losses = jaxreg.smoothed_cross_entropy(logits, sample.masks, 0.0, ignore_index=IGNORED)
        return losses.sum() / (sample.masks != IGNORED).sum()

    @jax.jit
    def step(key, params, state, batch):
        updates, state = tx.update(jax.grad(loss)(params, transform(key, batch)), state)
        return optax.apply_updates(params, updates), state

    params = jax.jit(Network().init)(jax.random.key(0), batch.images)
    state = tx.init(params)
    for key in jax.random.split(jax.random.key(1), steps):
        params, state = step(key, params, state, batch)
    test = scenes(1, 200)
    guesses = np.asarray(jax.jit(Network().apply)(params, test.images)).argmax(-1)
    pairs = [(guesses == label, test.masks == label) for label in range(1, CLASSES)]
    return np.mean([(guess & truth).sum() / (guess | truth).sum() for guess, truth in pairs])


def draw(axis, sample, picture):
    """One example's boxes and keypoints over a picture, in which pixel i spans i to i + 1."""
    axis.imshow(picture, extent=(0, SIDE, SIDE, 0))
    for x0, y0, x1, y1 in sample.boxes[sample.boxes_valid]:
        axis.add_patch(plt.Rectangle((x0, y0), x1 - x0, y1 - y0, fill=False, color="white"))
    axis.plot(*sample.keypoints[sample.keypoints_valid].T, "r.")
    axis.set(xticks=[], yticks=[], xlim=(0, SIDE), ylim=(SIDE, 0))


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=600, help="0 draws the picture only")
    parser.add_argument("--output", default="segmentation.png")
    args = parser.parse_args(argv)

    before = scenes(0, 8)
    after = jax.device_get(jax.jit(pipeline)(jax.random.key(0), before))
    palette = np.full((256, 3), 0.6)  # Grey is the ignored label.
    palette[:CLASSES] = (0, 0, 0), (0.2, 0.5, 0.9), (0.9, 0.7, 0.2)
    figure, axes = plt.subplots(4, 6, figsize=(9, 6), layout="constrained")
    for (top, bottom), name, batch in ((axes[:2], "before", before), (axes[2:], "after", after)):
        for column in range(6):
            sample = jax.tree.map(lambda field, column=column: field[column], batch)
            draw(top[column], sample, sample.images)
            draw(bottom[column], sample, palette[sample.masks])
        top[0].set_ylabel(f"image {name}")
        bottom[0].set_ylabel(f"mask {name}")
    figure.savefig(args.output, dpi=80)
    plt.close(figure)

    transforms = {"plain": augment.compose(), "augmented": pipeline} if args.steps else {}
    scores = {name: train(before, args.steps, transform) for name, transform in transforms.items()}
    for name, score in scores.items():
        print(f"{name}: mean IoU {score:.2f}")
    return after, scores


if __name__ == "__main__":
    main()
