"""MNIST-1D: each technique alone and in the best combination, for an MLP, a CNN and a GRU."""

from benchmarks.studies import data, report
from benchmarks.studies.networks import CNN, GRU, MLP
from benchmarks.studies.search import Experiment

# A row's title, its setting, the values tried, and the networks to which it applies.
EVERY = "MLP", "CNN", "GRU"
TECHNIQUES = [
    ("Shifts", "shift", (3, 6, 12), EVERY),
    ("Zoom", "zoom", (0.05, 0.15), EVERY),
    ("Input noise", "noise", (0.05, 0.2), EVERY),
    ("Mixup", "mixup", (0.1, 0.4), EVERY),
    ("Cutout", "cutout", (2, 6), EVERY),
    ("Weight decay", "weight_decay", (0.05, 0.3), EVERY),
    ("L2 penalty", "l2", (1e-4, 1e-3), EVERY),
    ("L1 penalty", "l1", (1e-5, 1e-4), EVERY),
    ("Elastic net", "elastic_net", (3e-5, 3e-4), EVERY),
    ("Group lasso", "group_lasso", (1e-4, 1e-3), EVERY),
    ("Max-norm", "max_norm", (1, 2), EVERY),
    ("Dropout", "dropout", (0.1, 0.3), EVERY),
    ("Gaussian dropout", "gaussian_dropout", (0.1, 0.3), EVERY),
    ("Monte Carlo dropout", "mc_dropout", (0.1, 0.3), EVERY),
    ("DropConnect", "drop_connect", (0.02, 0.1), EVERY),
    ("Standout", "standout", (1, 3), ("MLP",)),
    ("Spatial dropout", "spatial_dropout", (0.05, 0.15), ("CNN",)),
    ("DropBlock", "drop_block", (0.05, 0.15), ("CNN",)),
    ("Variational dropout", "variational_dropout", (0.05, 0.15), ("GRU",)),
    ("Label smoothing", "smoothing", (0.02, 0.1), EVERY),
    ("Confidence penalty", "confidence", (0.1, 0.5), EVERY),
    ("Batch norm", "norm", ("batch",), EVERY),
    ("Group norm", "norm", ("group",), EVERY),
    ("Early stopping", "patience", (3,), EVERY),
]
# The network, its steps, and where the search for its learning rate starts.
NETWORKS = {
    "CNN": (CNN(48), 5000, 0.01),
    "GRU": (GRU(48), 2000, 0.02),
    "MLP": (MLP(100), 2000, 0.01),
}


def study(name, options):
    """Yields one network's tables."""
    network, steps, rate = NETWORKS[name]
    techniques = [row[:3] for row in TECHNIQUES if name in row[3]]
    if options.quick:
        techniques = [row for row in techniques if row[1] in ("weight_decay", "dropout")]
    experiment = Experiment.sized(
        options,
        network,
        data.mnist1d(250 if options.quick else 5000),
        steps,
        64,
        tuple(setting for _, setting, _ in techniques if setting != "norm"),
    )
    plain = experiment.climb({"learning_rate": rate})
    singles = {title: experiment.tune(plain, *choice) for title, *choice in techniques}
    best = experiment.climb(experiment.combine(plain, singles.values()))
    arms = {"Plain": plain, "Best combination": best}
    yield (
        name.lower(),
        [
            {name: title, **report.cells(experiment, arm), "Settings": report.describe(arm)}
            for title, arm in arms.items()
        ],
    )

    rows = []
    for title, setting, _ in techniques:
        value = singles[title][setting]
        without = {key: best[key] for key in best if key != setting}
        within = best if best.get(setting) == value else best | {setting: value}
        rows.append(
            {
                name: title,
                "Setting": report.describe({setting: value}),
                "Alone": report.cell(experiment, singles[title]),
                "Loss alone": report.cell(experiment, singles[title], "loss"),
                "Combination with it": report.cell(experiment, within),
                "Without it": report.cell(experiment, without),
                "Chosen": "yes" if within is best else "",
            }
        )
    yield f"{name.lower()}-techniques", rows
