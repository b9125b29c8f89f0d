"""Trains a small vision transformer in NNX with DeiT's regularization, all in one jitted step.

The recipe: resized crop, flip, RandAugment, random erasing, mixup or CutMix, label smoothing,
stochastic depth and weight decay. The data are scikit-learn's digits, or the MNIST-format files in
the folder that --data names. --plain leaves out the augmentation and tunes nothing in its place.
"""

import argparse
import gzip
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import optax
from flax import nnx
from sklearn.datasets import load_digits

import jaxreg
from jaxreg import augment, select
from jaxreg.nnx import DropPath

SIDE, PATCH, WIDTH, CLASSES, BATCH = 28, 7, 64, 10, 64


class Block(nnx.Module):
    def __init__(self, drop_rate, rngs):
        self.attention = nnx.Sequential(
            nnx.LayerNorm(WIDTH, rngs=rngs),
            nnx.MultiHeadAttention(4, WIDTH, decode=False, rngs=rngs),
        )
        self.mlp = nnx.Sequential(
            nnx.LayerNorm(WIDTH, rngs=rngs),
            nnx.Linear(WIDTH, 2 * WIDTH, rngs=rngs),
            nnx.gelu,
            nnx.Linear(2 * WIDTH, WIDTH, rngs=rngs),
        )
        self.drop = DropPath(drop_rate, rngs=rngs)

    def __call__(self, x):
        x = x + self.drop(self.attention(x))
        return x + self.drop(self.mlp(x))


class VisionTransformer(nnx.Module):
    def __init__(self, depth, rngs):
        self.patches = nnx.Conv(1, WIDTH, (PATCH, PATCH), strides=PATCH, rngs=rngs)
        self.positions = nnx.Param(0.2 * rngs.params.normal((1, (SIDE // PATCH) ** 2, WIDTH)))
        rates = jaxreg.drop_path_rates(0.1, depth)
        self.blocks = nnx.Sequential(*(Block(rate, rngs) for rate in rates))
        self.norm = nnx.LayerNorm(WIDTH, rngs=rngs)
        self.head = nnx.Linear(WIDTH, CLASSES, rngs=rngs)

    def __call__(self, images):
        tokens = self.patches(images).reshape(len(images), -1, WIDTH) + self.positions
        return self.head(self.norm(self.blocks(tokens)).mean(1))


def normalize(images):
    return (images / 255 - 0.3) / 0.35


def deit_augmentation(key, images, labels, flip_probability):
    """DeiT's settings, but for the crop: 8% of so small a picture would show nothing."""
    pipeline = augment.compose(
        partial(augment.random_resized_crop, size=SIDE, scale=(0.7, 1.0)),
        partial(augment.random_flip, probability=flip_probability),
        partial(augment.rand_augment, magnitude=9, magnitude_std=0.5, convention="timm", fill=0),
        lambda key, images: normalize(images),
        partial(augment.random_erasing, probability=0.25, fill="noise"),
    )
    image_key, mix_key = jax.random.split(key)
    images = pipeline(image_key, images)
    return augment.mixup_or_cutmix(mix_key, images, labels, alpha=(0.8, 1.0), num_classes=CLASSES)


def load(folder):
    """uint8 images of SIDE x SIDE x 1, and their labels."""
    if folder is None:
        digits = load_digits()
        images = (digits.images[..., None] * 255 / 16).astype(np.uint8)
        return np.asarray(augment.resized_crop(images, SIDE)), digits.target

    def read(name, header):
        return np.frombuffer(gzip.decompress((folder / name).read_bytes()), np.uint8)[header:]

    images = read("train-images-idx3-ubyte.gz", 16).reshape(-1, SIDE, SIDE, 1)
    return images, read("train-labels-idx1-ubyte.gz", 8)


def plot(path, images, history):
    figure, (left, right) = plt.subplots(1, 2, figsize=(8, 3.4), layout="constrained")
    left.imshow(np.block([[x[..., 0] for x in row] for row in np.split(images[:16], 4)]), "gray")
    left.set(title="What the model trains on", xticks=[], yticks=[])
    right.plot(*zip(*history, strict=True), marker="o")
    right.set(xlabel="step", title="Accuracy on held-out images")
    figure.savefig(path, dpi=80)
    plt.close(figure)


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=3000)
    parser.add_argument("--depth", type=int, default=3)
    parser.add_argument("--train-size", type=int, default=200)
    parser.add_argument("--data", type=Path, help="a folder that holds Fashion-MNIST's .gz files")
    parser.add_argument("--plain", action="store_true", help="train without augmentation")
    parser.add_argument("--output", default="vision_transformer.png")
    args = parser.parse_args(argv)

    images, labels = load(args.data)
    if not 0 < args.train_size < len(images):
        parser.error(f"--train-size must be from 1 to {len(images) - 1}, to leave some for testing")
    train, rest = np.split(np.random.default_rng(0).permutation(len(images)), [args.train_size])
    train_images, train_labels = jnp.asarray(images[train]), jnp.asarray(labels[train])
    test_images, test_labels = images[rest[:2000]], labels[rest[:2000]]

    model = VisionTransformer(args.depth, nnx.Rngs(0))
    decayed = partial(select.mask, select.weights - select.matching("positions"))
    schedule = optax.warmup_cosine_decay_schedule(0.0, 3e-3, args.steps // 20, args.steps)
    adamw = optax.adamw(schedule, weight_decay=0.05, mask=decayed)
    optimizer = nnx.Optimizer(model, adamw, wrt=nnx.Param)

    @nnx.jit
    def train_step(model, optimizer, key, images, labels):
        batch_key, key = jax.random.split(key)
        batch = jax.random.randint(batch_key, (BATCH,), 0, len(images))
        if args.plain:
            images, targets = normalize(images[batch]), labels[batch]
        else:
            # A mirrored shoe is a shoe, but a mirrored digit is not a digit.
            flips = 0.0 if args.data is None else 0.5
            images, targets = deit_augmentation(key, images[batch], labels[batch], flips)

        def loss(model):
            return jaxreg.smoothed_cross_entropy(model(images), targets, 0.1).mean()

        optimizer.update(model, nnx.grad(loss)(model))
        return images

    @nnx.jit
    def accuracy(model, images, labels):
        return (model(normalize(images)).argmax(-1) == labels).mean()

    history, evaluated = [], nnx.view(model, deterministic=True)
    for step, key in enumerate(jax.random.split(jax.random.key(1), args.steps), 1):
        seen = train_step(model, optimizer, key, train_images, train_labels)
        if step % max(args.steps // 10, 1) == 0 or step == args.steps:
            history.append((step, float(accuracy(evaluated, test_images, test_labels))))
            print(f"step {step}: held-out accuracy {history[-1][1]:.3f}")
    plot(args.output, np.asarray(seen), history)
    return history[-1][1]


if __name__ == "__main__":
    main()
