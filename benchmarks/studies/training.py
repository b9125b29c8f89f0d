"""One training run: AdamW on a cosine schedule, with every technique behind a traced knob."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax

import jaxreg
from benchmarks.studies.networks import when
from jaxreg import augment, ensemble, optim, validation

EVALUATIONS = 10
PENALTIES = {
    "l2": jaxreg.l2,
    "l1": jaxreg.l1,
    "elastic_net": jaxreg.elastic_net,
    "group_lasso": jaxreg.group_lasso,
}


def shift(key, images, pixels):
    """Whole pixels up to `pixels` each way. A signal, which is one pixel wide, only moves along."""
    x, y = jnp.round(jax.random.uniform(key, (2, len(images)), minval=-1) * (pixels + 0.5))
    return augment.translate(
        images, x * (images.shape[2] > 1), y, interpolation="nearest", fill="edge"
    )


def zoom(key, images, amount):
    return augment.random_affine(key, images, 0, scale=(1 - amount, 1 + amount), fill="edge")


AUGMENTATIONS = {
    "flip": augment.random_flip,
    "shift": shift,
    "zoom": zoom,
    "cutout": augment.cutout,
    "erasing": augment.random_erasing,
    "noise": jaxreg.gaussian_noise,
}
MIXES = {"mixup": augment.mixup, "cutmix": augment.cutmix}


def prepare(key, x, labels, knobs):
    """An augmented batch, with soft labels. A signal is treated as an image one pixel wide."""
    keys = iter(jax.random.split(key, len(AUGMENTATIONS) + len(MIXES)))
    images = x.reshape(*x.shape[:2], -1, 1)
    for name, transform in AUGMENTATIONS.items():
        images = when(knobs, name, partial(transform, next(keys)), images)
    batch = images, jax.nn.one_hot(labels, 10)
    for name, mix in MIXES.items():
        mix = partial(mix, next(keys))
        batch = when(knobs, name, lambda batch, alpha, mix=mix: mix(*batch, alpha=alpha), batch)
    return batch[0].reshape(x.shape), batch[1]


def optimizer(knobs, steps):
    rate = optax.warmup_cosine_decay_schedule(0.0, 1.0, steps // 20, steps)
    return optax.chain(
        *(optim.add_penalty(f(knobs[name])) for name, f in PENALTIES.items() if name in knobs),
        optax.clip_by_global_norm(1.0),
        optax.scale_by_adam(b2=0.99),
        optim.add_penalty(jaxreg.l2(knobs.get("weight_decay", 0.0))),
        optax.scale_by_learning_rate(lambda step: knobs["learning_rate"] * rate(step)),
    )


@partial(jax.jit, static_argnums=(0, 1))
def initialize(network, steps, key, x, knobs):
    stats = network.init(key, x[:2], {}, False)
    params = stats.pop("params")
    return params, stats, optimizer(knobs, steps).init(params)


@partial(jax.jit, static_argnums=(0, 1, 2))
def advance(network, steps, batch_size, carry, key, rows, inputs, labels, knobs):
    """Takes one step for each batch of `rows`."""

    def loss(params, stats, key, rows):
        batch_key, weight_key, key = jax.random.split(key, 3)
        x, targets = prepare(batch_key, inputs[rows], labels[rows], knobs)
        params = when(knobs, "drop_connect", partial(jaxreg.drop_connect, weight_key), params)
        logits, stats = network.apply(
            {"params": params, **stats}, x, knobs, True, rngs=key, mutable=list(stats)
        )
        losses = jaxreg.smoothed_cross_entropy(logits, targets, knobs.get("smoothing", 0.0))
        return (losses - knobs.get("confidence", 0.0) * jaxreg.entropy(logits)).mean(), stats

    def step(carry, batch):
        params, stats, state = carry
        gradient, stats = jax.grad(loss, has_aux=True)(params, stats, *batch)
        updates, state = optimizer(knobs, steps).update(gradient, state, params)

        def project(updates, limit):
            tx = optim.max_norm(limit)
            return tx.update(updates, tx.init(params), params)[0]

        updates = when(knobs, "max_norm", project, updates)
        return (optax.apply_updates(params, updates), stats, state), None

    batches = jax.random.split(key, len(rows)), rows
    return jax.lax.scan(step, carry, batches)[0]


@partial(jax.jit, static_argnums=0)
def predict(network, variables, key, x, knobs):
    """Log-probabilities. `knobs` holds only those that act at test time too."""

    def logits(key):
        return network.apply(variables, x, knobs, False, rngs=key)

    if "mc_dropout" in knobs:
        return jnp.log(ensemble.monte_carlo(key, logits, 16, summarize="logits").mean)
    return jax.nn.log_softmax(logits(key))


def score(log_probabilities, labels):
    """Accuracy, cross-entropy, and the expected calibration error over 15 equal-width bins."""
    right = log_probabilities.argmax(-1) == labels
    return {
        "accuracy": float(right.mean()),
        "loss": float(-log_probabilities[np.arange(len(labels)), labels].mean()),
        "calibration": float(validation.calibration_error(log_probabilities, labels)),
    }


def train(network, data, steps, batch_size, knobs, seed):
    """The trained network's scores on each split."""
    knobs = {name: np.float32(value) for name, value in knobs.items()}
    inputs, labels = data["train"]
    random = np.random.default_rng(seed)
    epochs = -(-steps * batch_size // len(labels))
    order = np.concatenate([random.permutation(len(labels)) for _ in range(epochs)])
    order = order[: steps * batch_size].reshape(EVALUATIONS, -1, batch_size)

    key, test_key, *keys = jax.random.split(jax.random.key(seed), EVALUATIONS + 2)
    lasting = {name: knobs[name] for name in ("mc_dropout", "standout") if knobs.get(name)}

    def evaluate(variables, split):
        x, y = map(np.asarray, data[split])
        chunks = np.array_split(x, -(-len(x) // 250))
        chunks = [predict(network, variables, test_key, chunk, lasting) for chunk in chunks]
        return score(np.concatenate(chunks), y)

    carry = initialize(network, steps, key, inputs, knobs)
    stopper = jaxreg.early_stopping(int(knobs["patience"])) if knobs.get("patience") else None
    stop = stopper and stopper.init({"params": carry[0], **carry[1]})
    for key, rows in zip(keys, order, strict=True):
        carry = advance(network, steps, batch_size, carry, key, rows, inputs, labels, knobs)
        variables = {"params": carry[0], **carry[1]}
        if stopper:
            stop = stopper.update(stop, evaluate(variables, "validation")["loss"], variables)
            variables = stop.best_params
            if stop.should_stop:
                break
    return {split: evaluate(variables, split) for split in data}
