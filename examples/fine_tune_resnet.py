"""Fine-tunes timm's ResNet-18 on a few hundred images, plain and regularized, and exports it.

The two runs share one seed and one untuned learning rate, so a gap between them proves nothing.

The weights (Wightman, Touvron and Jégou, 2021) come from Hugging Face. By default the images are
scikit-learn's bundled digits (Alpaydin and Kaynak, 1998). With `--data DIR` they are Fashion-MNIST
(Xiao, Rasul and Vollgraf, 2017), from the `*-ubyte.gz` files in DIR.
"""

import argparse
import gzip
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from sklearn.datasets import load_digits
from tqdm import trange

import jaxreg
from jaxreg import augment, optim
from jaxreg import nnx as reg

MODEL = "timm/resnet18.a1_in1k"
MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
# The last maps are then 3 by 3. On CPU, a convolution over smaller ones is many times slower.
BATCH, SIZE = 32, 72


def conv(inputs, outputs, size, stride, rngs):
    return nnx.Conv(
        inputs, outputs, (size, size), stride, padding=size // 2, use_bias=False, rngs=rngs
    )


def norm(features, rngs):
    """With PyTorch's momentum and running variance."""
    return reg.BatchNorm(features, momentum=0.9, unbiased=True, rngs=rngs)


class Block(nnx.Module):
    def __init__(self, inputs, outputs, rngs):
        stride = outputs // inputs
        self.conv1, self.bn1 = conv(inputs, outputs, 3, stride, rngs), norm(outputs, rngs)
        self.conv2, self.bn2 = conv(outputs, outputs, 3, 1, rngs), norm(outputs, rngs)
        shortcut = (
            [conv(inputs, outputs, 1, stride, rngs), norm(outputs, rngs)] if stride > 1 else []
        )
        self.downsample = nnx.List(shortcut)

    def __call__(self, x):
        branch = self.bn2(self.conv2(nnx.relu(self.bn1(self.conv1(x)))))
        for layer in self.downsample:
            x = layer(x)
        return nnx.relu(x + branch)


class ResNet18(nnx.Module):
    """Takes images from 0 to 1. Its layers have timm's names."""

    def __init__(self, rngs):
        self.conv1, self.bn1 = conv(3, 64, 7, 2, rngs), norm(64, rngs)
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            nnx.List([Block(max(width // 2, 64), width, rngs), Block(width, width, rngs)])
            for width in (64, 128, 256, 512)
        )
        self.fc = nnx.Linear(512, 1000, rngs=rngs)

    def __call__(self, images):
        x = nnx.relu(self.bn1(self.conv1((images - MEAN) / STD)))
        x = nnx.max_pool(x, (3, 3), (2, 2), ((1, 1), (1, 1)))
        for block in (*self.layer1, *self.layer2, *self.layer3, *self.layer4):
            x = block(x)
        return self.fc(x.mean((1, 2)))


def pretrained():
    weights = load_file(hf_hub_download(MODEL, "model.safetensors"))
    names = {"kernel": "weight", "scale": "weight", "mean": "running_mean", "var": "running_var"}
    model = nnx.eval_shape(lambda: ResNet18(nnx.Rngs(0)))
    for (*layer, name), variable in nnx.to_flat_state(nnx.state(model)):
        value = weights[".".join(map(str, [*layer, names.get(name, name)]))]
        if name == "kernel":
            # PyTorch's kernels are [outputs, inputs, ...], and Flax's are [..., inputs, outputs].
            value = np.moveaxis(value, (0, 1), (-1, -2))
        variable.set_value(jnp.asarray(value))
    return model


def load(directory, train_size, test_size):
    """Training and test images, enlarged and in three channels, with their labels."""
    if directory is None:
        digits = load_digits()
        images, labels = digits.images / 16, digits.target
    else:
        images, labels = (
            np.frombuffer(gzip.decompress((directory / name).read_bytes()), np.uint8, offset=header)
            for name, header in (
                ("t10k-images-idx3-ubyte.gz", 16),
                ("t10k-labels-idx1-ubyte.gz", 8),
            )
        )
        images = images.reshape(-1, 28, 28) / 255
    rows = np.random.default_rng(0).permutation(len(labels))[: train_size + test_size]
    images = jax.image.resize(images[rows, :, :, None], (len(rows), SIZE, SIZE, 1), "bicubic")
    images, labels = images.clip(0, 1).repeat(3, -1), jnp.asarray(labels[rows], jnp.int32)
    return (images[:train_size], labels[:train_size]), (images[train_size:], labels[train_size:])


def fine_tune(key, images, labels, steps, regularized):
    model = pretrained()
    model.fc = nnx.Linear(512, 10, kernel_init=nnx.initializers.zeros, rngs=nnx.Rngs(0))
    tx = optax.adam(optax.warmup_cosine_decay_schedule(0, 4e-3, steps // 10, steps))
    if regularized:
        # L2-SP pulls the weights toward the pretrained ones, and not toward 0.
        tx = optax.chain(optim.add_penalty(jaxreg.tie(1e-3, nnx.state(model, nnx.Param))), tx)
    optimizer = nnx.Optimizer(model, tx, wrt=nnx.Param)

    @nnx.jit
    def step(model, optimizer, key, images, labels):
        batch_key, augment_key = jax.random.split(key)
        rows = jax.random.choice(batch_key, len(labels), (BATCH,), replace=False)
        images, labels = images[rows], labels[rows]
        if regularized:
            images = augment.random_affine(augment_key, images, 5, max_translate=0.05)

        def loss(model):
            return jaxreg.smoothed_cross_entropy(model(images), labels, 0.02 * regularized).mean()

        optimizer.update(model, nnx.grad(loss)(model))

    for index in trange(steps, desc="regularized" if regularized else "plain", disable=None):
        jax.block_until_ready(
            step(model, optimizer, jax.random.fold_in(key, index), images, labels)
        )
    if regularized:
        # The running statistics are those of augmented images, and lag behind the weights.
        reg.recompute_batch_stats(
            model, (images[i : i + BATCH] for i in range(0, len(images), BATCH))
        )
    model.eval()
    return model


def export(model, path):
    """Writes the model as StableHLO, with its norms folded. Returns that program as a function."""
    folded = reg.fold_batch_norm(model, jnp.ones((1, SIZE, SIZE, 3)))
    shape = jax.ShapeDtypeStruct((*jax.export.symbolic_shape("batch"), SIZE, SIZE, 3), jnp.float32)
    exported = jax.export.export(jax.jit(lambda images: folded(images)))(shape)
    path.write_bytes(exported.mlir_module_serialized)
    return exported.call


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder with Fashion-MNIST")
    parser.add_argument("--train-size", type=int, default=320)
    parser.add_argument("--test-size", type=int, default=1000)
    parser.add_argument("--steps", type=int, default=60)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--output", type=Path, default=Path("resnet18.stablehlo"))
    options = parser.parse_args(arguments)
    if options.train_size < BATCH:
        parser.error(f"--train-size must be at least {BATCH}")
    train, (images, labels) = load(options.data, options.train_size, options.test_size)
    logits = {}

    def report(name, predict):
        logits[name] = np.concatenate(
            [predict(images[i : i + 100]) for i in range(0, len(images), 100)]
        )
        loss = jaxreg.smoothed_cross_entropy(logits[name], labels, 0.0).mean()
        accuracy = (logits[name].argmax(1) == labels).mean()
        print(f"{name:12} test loss {loss:.3f}, accuracy {accuracy:.1%}")

    forward = nnx.jit(ResNet18.__call__)
    for name in ("plain", "regularized"):
        model = fine_tune(jax.random.key(options.seed), *train, options.steps, name != "plain")
        report(name, lambda images, model=model: forward(model, images))
    report("exported", export(model, options.output))
    change = abs(logits["exported"] - logits["regularized"]).max()
    print(f"Wrote {options.output}. Folding moved no logit by more than {change:.1e}.")
    return logits, labels


if __name__ == "__main__":
    main()
