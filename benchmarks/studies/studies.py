"""The three studies. Each yields a row of test scores for every arm and fresh seed."""

import itertools

import jax
import numpy as np

import jaxreg
from benchmarks.studies import data, networks, training
from benchmarks.studies.search import FRESH_SEEDS, RATES, Task, climb
from jaxreg import validation

SIGNAL_RECIPE = {"time_shift": 20, "gain": 0.15, "weight_decay": 0.05, "smoothing": 0.05}
RECIPES = {
    "Fashion-MNIST, CNN": {
        "flip": 0.5,
        "shift": 1,
        "gamma": 0.4,
        "erasing": 0.25,
        "weight_decay": 0.2,
        "dropout": 0.2,
        "smoothing": 0.1,
    },
    "MNIST-1D, CNN": SIGNAL_RECIPE | {"dropout": 0.1},
    "MNIST-1D, GRU": SIGNAL_RECIPE,
}
# A technique's title, its knob, and the strengths that the search chooses from.
SHARED = [
    ("Input noise", "input_noise", (0.03, 0.15)),
    ("Mixup", "mixup", (0.1, 0.4)),
    ("Dropout", "dropout", (0.1, 0.3)),
    ("Label smoothing", "smoothing", (0.05, 0.2)),
    ("Weight decay", "weight_decay", (0.1, 0.5)),
    ("L2 penalty", "l2", (1e-4, 1e-3)),
    ("L1 penalty", "l1", (1e-5, 1e-4)),
    ("Max-norm", "max_norm", (0.5, 1.5)),
]
TECHNIQUES = {
    "Fashion-MNIST, small CNN": [
        ("Shifts", "shift", (1, 2)),
        ("Flips", "flip", (0.5,)),
        ("Gamma and gain", "gamma", (0.2, 0.5)),
        ("Random erasing", "erasing", (0.25, 0.5)),
        *SHARED,
    ],
    "MNIST-1D, MLP": [
        ("Shifts", "time_shift", (3, 20)),
        *SHARED,
        ("Batch norm", "batch_norm", (1,)),
    ],
}
PATIENCES = 1, 5, 20  # In epochs.
EVALUATIONS_PER_EPOCH = {"Fashion-MNIST, small CNN": 1, "MNIST-1D, MLP": 4}


def tasks(directory, cache):
    images, signals = data.fashion(directory), data.mnist1d()
    rows = [
        ("Fashion-MNIST, CNN", networks.ImageCNN((24, 64, 96)), images, (8, 30, 120)),
        ("MNIST-1D, CNN", networks.SignalCNN((32, 48, 48, 48)), signals, (8, 30, 120)),
        ("MNIST-1D, GRU", networks.GRU((48,)), signals, (8, 30, 120)),
        ("Fashion-MNIST, small CNN", networks.ImageCNN((8, 16, 32)), images, (5, 15, 45)),
        ("MNIST-1D, MLP", networks.MLP((100, 100, 100)), signals, (5, 20, 80)),
    ]
    return {row[0]: Task(*row, cache) for row in rows}


def scores(result, data):
    """Test scores, before and after a temperature that is fitted on validation data."""
    logits, labels = result["test"], data["test"][1]
    scaled = logits / validation.fit_temperature(result["validation"], data["validation"][1])
    loss, accuracy = training.score(logits, labels)
    return {
        "accuracy": accuracy,
        "loss": loss,
        "calibration": validation.calibration_error(logits, labels).item(),
        "scaled loss": training.score(np.asarray(jax.nn.log_softmax(scaled)), labels)[0],
        "scaled calibration": validation.calibration_error(scaled, labels).item(),
    }


def label(task, title, arm, seed):
    settings = " ".join(f"{name}={value}" for name, value in arm.items())
    return {"task": task.name, "arm": title, "settings": settings, "seed": seed}


def searched(task, title, candidates):
    arm = task.search(candidates)
    for seed in FRESH_SEEDS:
        row = label(task, title, arm, seed) | {"epochs": arm["epochs"]}
        yield row | scores(task.run(arm, seed), task.data)


def recipes(task):
    yield from searched(task, "Plain", [{}])
    yield from searched(task, "Regularized", [RECIPES[task.name]])


def techniques(task):
    yield from searched(task, "Plain", [{}])
    for title, knob, strengths in TECHNIQUES[task.name]:
        yield from searched(task, title, [{knob: strength} for strength in strengths])


@jax.jit
def replay(losses, patience):
    """The evaluation that early stopping keeps from a recorded curve, and how many it reads."""
    stopper = jaxreg.early_stopping(patience)
    state = stopper.run(lambda _, index: (0, losses[index]), 0, len(losses)).state
    return state.best_step, state.step


def stopped(task, decay, watched, patience):
    """Early stopping in the longest run, at the learning rate that suits this very rule."""
    per_epoch = EVALUATIONS_PER_EPOCH[task.name]

    def stop(curve):
        losses = curve[:, 0] if watched == "loss" else -curve[:, 1]
        return map(int, replay(losses, patience * per_epoch))

    def merit(arm):
        kept, _ = stop(curve := task.trial(arm))
        return curve[kept, 1], -curve[kept, 0]

    every = len(task.data["train"][1]) // training.BATCH // per_epoch
    start = {"learning_rate": 0.01, "epochs": task.lengths[-1], "decay": decay, "every": every}
    arm = climb(start, merit, learning_rate=RATES)
    title = f"{'Decaying' if decay else 'Constant'} rate, watching {watched}, patience {patience}"
    for seed in FRESH_SEEDS:
        result = task.run(arm, seed)
        kept, read = stop(result["validation curve"])
        loss, accuracy = result["test curve"][kept]
        row = label(task, title, arm, seed)
        yield row | {"epochs": read / per_epoch, "accuracy": accuracy, "loss": loss}


def stopping(task):
    yield from searched(task, "Plain", [{}])
    for rule in itertools.product((True, False), ("loss", "accuracy"), PATIENCES):
        yield from stopped(task, *rule)


# Each study, and the tasks that it runs on.
STUDIES = {recipes: RECIPES, techniques: TECHNIQUES, stopping: EVALUATIONS_PER_EPOCH}
