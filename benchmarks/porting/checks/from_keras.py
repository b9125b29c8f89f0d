import types

import flax.linen as nn
import jax
import jax.numpy as jnp
import keras
import numpy as np
import optax
from keras import layers

from benchmarks.augment_photos import patches
from benchmarks.porting import compare
from benchmarks.porting.compare import normal, same, same_distribution, same_noise, training
from benchmarks.porting.pages import KEY, section
from jaxreg import augment, linen

check = section("Keras")
KERNEL = normal(6, 5)


def noisy(layer, x):
    return np.asarray(layer(x, training=True))


@check("regularizers.")
def penalty(row):
    strengths = {"s": 0.1, "a": 0.2, "b": 0.3}
    params = {"kernel": KERNEL, "bias": normal(5)}
    same(row.ours(**strengths)(params), row.theirs(keras, **strengths)(KERNEL))


@check("constraints.MaxNorm")
def max_norm(row):
    params, constraint = {"kernel": KERNEL, "bias": normal(5)}, row.ours(m=2.0)
    updates, _ = constraint.update(params, constraint.init(params), params)
    same(optax.apply_updates(params, updates)["kernel"], row.theirs(keras, m=2.0)(2 * KERNEL))


@check("Dropout(")
def dropout(row):
    x, names = np.ones((64, 5, 64), np.float32), {"rate": 0.3, "batch": 64, "features": 64}
    same_noise(training(row.ours(**names), x), noisy(row.theirs(layers, **names), x))


@check("SpatialDropout")
def spatial_dropout(row):
    for rank in (1, 2, 3):
        x = np.ones((64, *(2,) * rank, 64), np.float32)
        theirs = getattr(layers, f"SpatialDropout{rank}D")(0.3)
        same_noise(training(row.ours()(0.3), x), noisy(theirs, x))


@check("GaussianDropout")
def same_names(row):
    x = np.full((200, 200), 2, np.float32)
    for name in row.code(0):
        same_noise(training(getattr(linen, name)(0.3), x), noisy(getattr(layers, name)(0.3), x))


@check("LSTM(")
def lstm(row):
    """A feature that a gate never sees leaves a row of zeros in the gradient of its kernel."""
    x, rates = normal(1, 5, 200), {"a": 0.2, "b": 0.5}
    theirs = row.theirs(layers, units=200, **rates)
    theirs.build(x.shape)
    seeds = [variable.value for variable in theirs.non_trainable_variables]
    gradients = jax.grad(lambda w: theirs.stateless_call(w, seeds, x, training=True)[0].sum())(
        [variable.value for variable in theirs.trainable_variables]
    )
    ours = row.ours(cell=nn.LSTMCell(200), deterministic=False, **rates)
    gradient = jax.grad(lambda v: ours.apply(v, x, deterministic=False, rng=KEY).sum())(
        ours.init(KEY, x, deterministic=True)
    )["params"]["cell"]
    for source, kernel, rate in zip("ih", gradients, rates.values(), strict=False):
        their_masks = np.stack([gate.any(1) for gate in np.split(kernel, 4, 1)])
        our_masks = np.stack([gradient[source + gate]["kernel"].any(1) for gate in "ifgo"])
        assert (compare.shared_axes(1 * our_masks), compare.shared_axes(1 * their_masks)) == (
            [0],
            [],
        )
        same([our_masks.mean(), their_masks.mean()], [1 - rate] * 2, 0.06)


@check("BatchNormalization")
def norms(row):
    x = 0.05 * normal(8, 6, 4) + 0.1  # So narrow that epsilon matters.
    theirs, ours = row.theirs(layers), row.ours().clone(use_running_average=False)
    y, updated = ours.apply(ours.init(KEY, x), x, mutable="batch_stats")
    same(y, noisy(theirs, x), 1e-4)
    same(updated, [theirs.moving_mean.value, theirs.moving_variance.value])
    same(row.ours(1, g=2).init_with_output(KEY, x)[0], row.theirs(layers, 1, g=2)(x), 1e-4)


@check("Normalization")
def z_score(row):
    for x in (normal(20, 4), normal(20, 5, 5, 3)):
        theirs = layers.Normalization()
        theirs.adapt(x)
        same(row.ours(x=x).transform(x), theirs(x))


@check("CategoricalCrossentropy")
def smoothing(row):
    logits, labels = normal(8, 5), np.arange(8) % 5
    theirs = row.theirs(keras.losses, e=0.1)(np.eye(5)[labels], logits)
    same(row.ours(logits=logits, labels=labels, e=0.1), theirs)


@check("EarlyStopping")
def stopping(row):
    losses = np.float32([1, 5, 4, 4, 3, 3.5, 3.2, 3.1, 3.3, 3.4])
    for n, w in ((1, 0), (2, 1), (3, 2)):
        theirs = row.theirs(keras.callbacks, n=n, w=w)
        model = types.SimpleNamespace(stop_training=False, epoch=-1)
        model.get_weights = lambda model=model: model.epoch
        theirs.set_model(model)
        theirs.on_train_begin()
        while not model.stop_training:
            model.epoch += 1
            theirs.on_epoch_end(model.epoch, {"val_loss": losses[model.epoch]})
        run = row.ours(n=n, w=w).run(lambda _, i: (i, jnp.asarray(losses)[i]), -1, len(losses))
        assert (run.carry, row.ours(1, state=run.state)) == (model.epoch, theirs.best_weights)


@check("RandomRotation")
def rotation(row):
    x = compare.copies(compare.coordinates())
    ours, theirs = row.ours(x=x, f=0.1), noisy(row.theirs(layers, f=0.1), x)
    same_distribution(compare.linear_maps(ours), compare.linear_maps(theirs))
    # At one angle, every pixel agrees, borders included.
    fixed = types.SimpleNamespace(
        random_rotate=lambda key, x, degrees, **options: augment.rotate(x, degrees, **options)
    )
    x = normal(1, 20, 30, 3)
    same(row.ours(x=x, f=0.1, augment=fixed), noisy(layers.RandomRotation((0.1, 0.1)), x), 1e-3)


@check("RandomFlip")
def flip(row):
    x = compare.copies(compare.coordinates(3))
    same_distribution(row.ours(x=x), noisy(row.theirs(layers), x))


def mixed(layer, count):
    """The weight that each example keeps of its own label, and its partner."""
    batch = {"images": np.zeros((count, 64, 64, 1), np.float32), "labels": np.eye(count)}
    labels = np.asarray(layer(batch, training=True)["labels"])
    return labels.diagonal(), (labels - 2 * np.eye(count)).argmax(1)


def our_weights(row, count=1000, **names):
    x, y = np.zeros((count, 64, 64, 1), np.float32), np.eye(count, dtype=np.float32)
    return row.ours(x=x, y=y, **names)[1].diagonal()


@check("MixUp")
def mixup(row):
    weights, partners = mixed(row.theirs(layers, a=0.5), 1000)
    same_distribution(our_weights(row, a=0.5), weights)
    assert len(set((partners - np.arange(1000)) % 1000)) > 100


@check("CutMix")
def cutmix(row):
    """Keras's box is never clipped, so it covers half the image on average. Ours covers a third."""
    theirs = row.theirs(layers)
    same(np.mean([mixed(theirs, 200)[0] for _ in range(10)]), 1 / 2, 0.02)
    same(our_weights(row).mean(), 2 / 3, 0.02)


@check("RandAugment")
def rand_augment(row):
    x, theirs = compare.copies(patches(1, 32, 32)[0], 100), row.theirs(layers)
    assert theirs.get_random_transformation(x)["layer_idxes"].shape == (2,)
    assert theirs.random_rotation.factor == (0, 0.5)
    assert len(np.unique(row.ours(x=x), axis=0)) > 50
