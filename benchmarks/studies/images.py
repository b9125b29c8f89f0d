"""Fashion-MNIST with 2,000 training images: a ladder of techniques, and the batch size."""

from benchmarks.studies import data, report
from benchmarks.studies.networks import ResNet
from benchmarks.studies.search import SEEDS, Experiment

RUNGS = [
    ("Shifts", "shift", (1, 2)),
    ("Flips", "flip", (0.5,)),
    ("Random erasing", "erasing", (0.5,)),
    ("Weight decay", "weight_decay", (0.1, 0.3)),
    ("Label smoothing", "smoothing", (0.02, 0.1)),
    ("Mixup", "mixup", (0.2,)),
    ("CutMix", "cutmix", (0.2,)),
    ("Dropout", "dropout", (0.2,)),
    ("Stochastic depth", "drop_path", (0.1,)),
]


def ladder(options):
    """Each rung adds one technique to those kept so far, and is kept if validation says so."""
    rungs = RUNGS[:2] if options.quick else RUNGS
    knobs = tuple(setting for _, setting, _ in rungs)
    splits = data.fashion(options.data, 2000)
    experiment = Experiment.sized(options, ResNet(16, "batch"), splits, 3000, 32, knobs, SEEDS)

    def row(title, arm, change, kept):
        cells = report.cells(experiment, arm)
        return {"Step": title, "Setting": report.describe(change), **cells, "Kept": kept}

    kept = experiment.climb({"learning_rate": 0.01})
    rows = [row("**Plain**", kept, kept, "")]
    stopped = row("Plain, with early stopping only", kept | {"patience": 3}, {"patience": 3}, "")
    for title, setting, values in rungs:
        arm = experiment.tune(kept, setting, values)
        kept = max(kept, arm, key=experiment.merit)
        rows.append(row(f"+ {title}", arm, {setting: arm[setting]}, "yes" if kept == arm else "no"))
    kept = experiment.climb(kept)
    yield "ladder", [*rows, row("**All that were kept**", kept, kept, ""), stopped]


def batch_sizes(options):
    """Every batch size sees as many images, and each cell has its own learning rate."""
    splits = data.fashion(options.data, 2000)
    rows = []
    for size in (2,) if options.quick else (2, 4, 8, 16, 32, 64):
        row = {"Batch size": str(size)}
        for norm in ("batch", "group"):
            experiment = Experiment.sized(
                options, ResNet(16, norm), splits, 25600 // size, size, ()
            )
            arm = experiment.climb({"learning_rate": 0.005 if size < 16 else 0.01})
            row[f"{norm.title()} norm, %"] = report.cell(experiment, arm)
            row[f"Its rate ({norm})"] = str(arm["learning_rate"])
        rows.append(row)
    yield "batch-sizes", rows
