"""Whole training steps, each against the same model in stock Flax and optax.

Activations are bfloat16 and parameters float32. The parameters and the optimizer's state are
donated, and the images arrive as uint8.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

import jaxreg
from benchmarks.accelerator import models, plain_deit
from benchmarks.accelerator.row import Budget, Row, images, integers, key
from jaxreg import augment, optim, select
from jaxreg import linen as reg

BATCH, SIDE, CLASSES, SMOOTHING = 128, 224, 1000, 0.1
MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


class Recipe(NamedTuple):
    model: nn.Module
    prepare: Callable  # (key, images, labels) -> (inputs, targets)
    loss: Callable
    optimizer: optax.GradientTransformation
    side: int = SIDE  # Of the images that the loader sends.

    def arguments(self):
        variables = self.model.init(key(), jnp.zeros((1, SIDE, SIDE, 3), jnp.bfloat16))
        params = variables.pop("params")
        batch = images((BATCH, self.side, self.side, 3)), integers((BATCH,), CLASSES)
        return (params, variables, self.optimizer.init(params)), key(), *batch

    def step(self, state, key, images, labels):
        params, statistics, moments = state
        data_key, model_key = jax.random.split(key)
        inputs, targets = self.prepare(data_key, images, labels)

        def loss(params):
            logits, updated = self.model.apply(
                {"params": params, **statistics},
                inputs.astype(jnp.bfloat16),
                rngs={"dropout": model_key},
                mutable="batch_stats",
            )
            return self.loss(logits, targets).mean(), updated

        (value, statistics), gradient = jax.value_and_grad(loss, has_aux=True)(params)
        updates, moments = self.optimizer.update(gradient, moments, params)
        return (optax.apply_updates(params, updates), statistics, moments), value


def normalize(images):
    return (images / 255 - MEAN) / STD


def unaugmented(key, images, labels):
    return normalize(images), labels


def deit_inputs(key, images, labels):
    pipeline = augment.compose(
        functools.partial(augment.random_resized_crop, size=SIDE),
        augment.random_flip,
        functools.partial(
            augment.rand_augment, magnitude=9, magnitude_std=0.5, convention="timm", fill=128
        ),
        lambda key, images: normalize(images),
        functools.partial(augment.random_erasing, probability=0.25, fill="noise"),
    )
    image_key, mix_key = jax.random.split(key)
    images = pipeline(image_key, images)
    return augment.mixup_or_cutmix(
        mix_key, images, labels, alpha=(0.8, 1.0), num_classes=CLASSES, per_example=False
    )


def plain_deit_inputs(key, images, labels):
    image_key, erase_key, mix_key = jax.random.split(key, 3)
    images = plain_deit.erase(erase_key, normalize(plain_deit.distort(image_key, images, SIDE)))
    return plain_deit.mix(mix_key, images, jax.nn.one_hot(labels, CLASSES))


def plain_loss(logits, targets):
    logits = logits.astype(jnp.float32)
    if targets.ndim == logits.ndim:
        return optax.softmax_cross_entropy(logits, optax.smooth_labels(targets, SMOOTHING))
    hard = optax.softmax_cross_entropy_with_integer_labels(logits, targets)
    return (1 - SMOOTHING) * hard + SMOOTHING * (jax.nn.logsumexp(logits, -1) - logits.mean(-1))


def kernels(params):
    return jax.tree.map_with_path(lambda path, _: path[-1].key == "kernel", params)


def step(name, ours, peer, **options):
    return Row(
        name,
        ours.step,
        peer.step,
        ours.arguments,
        peer_arguments=peer.arguments,
        against="Flax and optax",
        donate=(0,),
        **options,
    )


our_loss = functools.partial(jaxreg.smoothed_cross_entropy, smoothing=SMOOTHING)
sgd = optax.sgd(0.1, momentum=0.9)
decayed = functools.partial(select.mask, select.weights - select.matching("pos_embed", "cls_token"))
ROWS = [
    step(
        "step[ResNet-50]",
        Recipe(
            models.ResNet50(reg.BatchNorm),
            unaugmented,
            our_loss,
            optax.chain(optim.add_penalty(jaxreg.l2(1e-4)), sgd),
        ),
        Recipe(
            models.ResNet50(nn.BatchNorm),
            unaugmented,
            plain_loss,
            optax.chain(optax.add_decayed_weights(1e-4, kernels), sgd),
        ),
        # Our norms alone add 6 MiB to 5,372, all the rest alone 10, and both together 10.
        budget=Budget(temporaries=1.002, why="XLA packs the buffers 0.2% less tightly"),
    ),
    step(
        "step[DeiT-S]",
        Recipe(
            models.DeiTSmall(reg.DropPath),
            deit_inputs,
            our_loss,
            optax.adamw(1e-3, weight_decay=0.05, mask=decayed),
            side=256,
        ),
        Recipe(
            models.DeiTSmall(functools.partial(nn.Dropout, broadcast_dims=(1, 2))),
            plain_deit_inputs,
            plain_loss,
            optax.adamw(1e-3, weight_decay=0.05, mask=kernels),
            side=256,
        ),
        trips=2,  # Beta draws are made by rejection.
        cublas=True,
    ),
]
