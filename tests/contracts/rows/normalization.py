import numpy as np

import jaxreg
from jaxreg import BatchStats
from tests.contracts.row import Row, not_numeric

SCALE = np.float32([1, 2, 3, 4])
MASK = np.arange(6)[:, None] < 4


def batch_norm(key, x, momentum, **options):
    return jaxreg.batch_norm(x, BatchStats.init(4), SCALE, SCALE, momentum=momentum, **options)


def tracked(key, x, momentum, **flag):
    return jaxreg.tracked_group_norm(x, BatchStats.init(2), num_groups=2, momentum=momentum, **flag)


def fold(key, kernel, epsilon):
    stats = BatchStats(SCALE, SCALE)
    return jaxreg.fold_batch_norm(kernel, SCALE, stats, SCALE, SCALE, epsilon=epsilon)


def norm(name, call, **options):
    defaults = {
        "knob": 0.9,
        "bad_knobs": (1.5,),
        "flag": "use_running_average",
        "spec": ("a", None, None, "b"),
    }
    return Row(name, call, **defaults | options)


ROWS = [
    norm("batch_norm", batch_norm, collectives=2),
    norm(
        "batch_norm[mask]",
        lambda *args, **flag: batch_norm(*args, mask=MASK, **flag),
        collectives=2,
    ),
    norm(
        "batch_norm[ghosts]",
        lambda *args, **flag: batch_norm(*args, ghost_size=2, unbiased=True, **flag),
    ),
    norm("fold_batch_norm", fold, knob=0.01, bad_knobs=(-1,), flag=None),
    *(
        not_numeric(f"{api}.{name}", "changes a model, by way of the functions above")
        for api in ("linen", "nnx")
        for name in ("fold_batch_norm", "freeze_batch_norm", "recompute_batch_stats")
    ),
    norm("tracked_group_norm", tracked),
    norm(
        "group_norm",
        lambda key, x, epsilon: jaxreg.group_norm(x, SCALE, SCALE, num_groups=2, epsilon=epsilon),
        knob=0.01,
        bad_knobs=(-1,),
        flag=None,
    ),
    not_numeric("BatchStats", "a state", lambda: batch_norm(None, Row("").input(), 0.9)[1]),
]
