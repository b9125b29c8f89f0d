"""Trains on a mesh, data- and model-parallel, and resumes from the latest checkpoint.

    python examples/mesh_training.py --checkpoints DIR [--mesh 4 2] [--shard-map]

It uses dropout, stochastic depth, augmentation, mixup, batch norm, weight decay and early stopping,
on scikit-learn's digits (Alpaydin and Kaynak, 1998). Without accelerators, it simulates devices.
"""

import argparse
import math
from functools import partial
from pathlib import Path

import flax.linen as nn
import jax
import numpy as np
import optax
import orbax.checkpoint as ocp
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P
from sklearn.datasets import load_digits

import jaxreg
from jaxreg import augment, optim
from jaxreg import linen as reg

BATCH, WIDTH, HIDDEN, DEPTH, VALIDATION = 64, 32, 64, 2, 512
TX = optax.chain(
    optax.scale_by_adam(), optim.add_penalty(jaxreg.l2(0.3)), optax.scale_by_learning_rate(3e-3)
)
STOPPER = jaxreg.early_stopping(patience=3)
# The hidden units of each block are split over "model". All other variables are replicated.
SPECS = {"up/kernel": P(None, "model"), "up/bias": P("model"), "down/kernel": P("model")}


class Block(nn.Module):
    rate: float
    manual: bool  # Inside shard_map, where a layer sees one shard and must be told of the rest.

    @nn.compact
    def __call__(self, x, train):
        data, split = ("data", P("data", None, None, "model")) if self.manual else (None, None)
        h = reg.BatchNorm(not train, momentum=0.9, axis_name=data)(x)
        shards = jax.lax.axis_size("model") if self.manual else 1
        h = nn.softplus(nn.Dense(HIDDEN // shards, name="up")(h))
        h = reg.Dropout(0.1, deterministic=not train, axis_name=split)(h)
        branch = nn.Dense(WIDTH, use_bias=False, name="down")(h)
        branch = jax.lax.psum(branch, "model") if self.manual else branch
        branch = reg.DropPath(self.rate, deterministic=not train, axis_name=data)(branch)
        self.sow("masks", "dropout", h != 0)
        self.sow("masks", "depth", branch != 0)
        return x + branch


class Net(nn.Module):
    manual: bool = False

    @nn.compact
    def __call__(self, x, train):
        x = nn.Conv(WIDTH, (3, 3), strides=2)(x)
        for rate in jaxreg.drop_path_rates(0.2, DEPTH):
            x = Block(rate, self.manual)(x, train)
        return nn.Dense(10)(x.reshape(len(x), -1))


def specs(tree):
    """A spec for each leaf, by the end of its path, so that Adam's moments follow their weights."""

    def spec(path, _):
        return SPECS.get(jax.tree_util.keystr(path[-2:], simple=True, separator="/"), P())

    return jax.tree.map_with_path(spec, tree)


def loss(params, stats, key, images, labels, *, manual):
    """The mean loss, then the new statistics, the augmented batch and the masks."""
    data = "data" if manual else None
    # `jax.random.split` would bring in 64-bit integers, which TPUs have to emulate.
    image_key, mix_key, dropout_key = (jax.random.fold_in(key, part) for part in range(3))
    pipeline = augment.compose(
        partial(augment.random_affine, max_degrees=10, max_translate=0.05, axis_name=data),
        partial(augment.cutout, size=2, axis_name=data),
    )
    batch = augment.mixup(
        mix_key, pipeline(image_key, images), labels, alpha=0.1, num_classes=10, axis_name=data
    )
    logits, new = Net(manual).apply(
        {"params": params, "batch_stats": stats},
        batch[0],
        True,
        rngs={"dropout": dropout_key},
        mutable=["batch_stats", "masks"],
    )
    mean = jaxreg.smoothed_cross_entropy(logits, batch[1], 0.02).mean()
    masks = {
        name: [block[name][0] for block in new["masks"].values()] for name in ("dropout", "depth")
    }
    return jax.lax.pmean(mean, data) if manual else mean, (new["batch_stats"], batch, masks)


@partial(jax.jit, static_argnames="manual")
def train_step(state, images, labels, *, manual):
    """The new state, the loss, and what was drawn. The key depends on the step's number alone."""
    objective = partial(loss, manual=manual)
    if manual:
        masks = {"dropout": P("data", None, None, "model"), "depth": P("data")}
        objective = jax.shard_map(
            objective,
            in_specs=(specs(state["params"]), P(), P(), P("data"), P("data")),
            out_specs=(P(), (P(), P("data"), masks)),
        )
    key = jax.random.fold_in(jax.random.key(0), state["step"])
    (value, (stats, *drawn)), gradient = jax.value_and_grad(objective, has_aux=True)(
        state["params"], state["batch_stats"], key, images, labels
    )
    updates, optimizer = TX.update(gradient, state["optimizer"], state["params"])
    state = state | {
        "params": optax.apply_updates(state["params"], updates),
        "batch_stats": stats,
        "optimizer": optimizer,
        "step": state["step"] + 1,
    }
    return jax.lax.with_sharding_constraint(state, specs(state)), value, drawn


@jax.jit
def validate(state, images, labels):
    variables = {name: state[name] for name in ("params", "batch_stats")}
    logits = Net().apply(variables, images, False)
    value = jaxreg.smoothed_cross_entropy(logits, labels, 0.0).mean()
    state = state | {"stop": STOPPER.update(state["stop"], value, variables)}
    accuracy = (logits.argmax(-1) == labels).mean()
    return jax.lax.with_sharding_constraint(state, specs(state)), value, accuracy


@jax.jit
def first_state():
    """Everything that a resumed run needs."""
    variables = Net().init(jax.random.key(1), np.zeros((1, 8, 8, 1), np.float32), False)
    variables.pop("masks")
    state = variables | {
        "optimizer": TX.init(variables["params"]),
        "stop": STOPPER.init(variables),
        "step": np.int32(0),
    }
    return jax.lax.with_sharding_constraint(state, specs(state))


def make_mesh(shape, devices=None):
    return jax.make_mesh(tuple(shape), ("data", "model"), (AxisType.Auto,) * 2, devices=devices)


def load():
    images, labels = load_digits(return_X_y=True)
    return np.float32(images / 16).reshape(-1, 8, 8, 1), np.int32(labels)


def shard(mesh, data, rows):
    """These rows as a batch split over "data". Each process reads only its own."""
    sharding = NamedSharding(mesh, P("data"))
    return [
        jax.make_array_from_callback(
            (len(rows), *array.shape[1:]), sharding, lambda at, array=array: array[rows[at[0]]]
        )
        for array in data
    ]


def train(mesh, manual, epochs, directory):
    data = load()
    order = np.random.default_rng(0).permutation(len(data[1]))
    held_out, pool = order[:VALIDATION], order[VALIDATION:]
    steps = len(pool) // BATCH
    with jax.set_mesh(mesh):
        state = first_state()
    with ocp.CheckpointManager(
        Path(directory).absolute(), options=ocp.CheckpointManagerOptions(max_to_keep=2)
    ) as checkpoints:
        if (latest := checkpoints.latest_step()) is not None:
            state = checkpoints.restore(latest, args=ocp.args.StandardRestore(state))
            print(f"Resumed after epoch {latest}", flush=True)
        for epoch in range((latest or 0) + 1, epochs + 1):
            if state["stop"].should_stop:
                break
            batches = np.random.default_rng(epoch).permutation(pool)[: steps * BATCH]
            with jax.set_mesh(mesh):
                total = 0
                for rows in batches.reshape(steps, BATCH):
                    state, value, _ = train_step(state, *shard(mesh, data, rows), manual=manual)
                    total += float(value)
                state, value, accuracy = validate(state, *shard(mesh, data, held_out))
            checkpoints.save(epoch, args=ocp.args.StandardSave(state))
            print(
                f"epoch {epoch}: train loss {total / steps:.5f}, validation loss {value:.5f} and "
                f"accuracy {accuracy:.1%}",
                flush=True,
            )
    return state


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--checkpoints", required=True, metavar="DIR")
    parser.add_argument("--mesh", type=int, nargs=2, default=(4, 2), metavar=("DATA", "MODEL"))
    parser.add_argument("--shard-map", action="store_true", help="in place of jit with shardings")
    parser.add_argument("--epochs", type=int, default=30)
    parser.add_argument("--coordinator", metavar="HOST:PORT", help="for several processes")
    parser.add_argument("--processes", type=int, default=1)
    parser.add_argument("--process", type=int, default=0, help="this one's number, from 0")
    arguments = parser.parse_args()
    if (arguments.processes > 1) != bool(arguments.coordinator):
        parser.error("--coordinator and --processes go together")
    jax.config.update("jax_num_cpu_devices", math.prod(arguments.mesh) // arguments.processes)
    if arguments.coordinator:
        jax.distributed.initialize(
            arguments.coordinator,
            arguments.processes,
            arguments.process,
            cluster_detection_method="deactivate",
            coordinator_bind_address=arguments.coordinator,
        )
    train(make_mesh(arguments.mesh), arguments.shard_map, arguments.epochs, arguments.checkpoints)
