"""The dropout family, the norms and the losses, as their own suites race them."""

import itertools
from functools import partial

from benchmarks.suites import dropout, losses, noise, normalization
from benchmarks.suites.sweep.row import Row, size

SEQUENCES = (7, 93, 311), (320, 256, 768)
MAPS = (7, 37, 29, 48), (320, 32, 32, 64)
TABLES = {
    "dropout": (dropout.alone, SEQUENCES),
    **{
        name: (partial(noise.elementwise, name), MAPS if usual is noise.MAPS else SEQUENCES)
        for name, (_, _, usual, _, _) in noise.FAMILY.items()
    },
    "standout": (noise.standout, SEQUENCES),
    "dropout_attention": (noise.attention, [(3, 93, 5, 24), (80, 64, 4, 32)]),
    "VariationalRNN": (noise.recurrent, [(7, 23, 45), (160, 35, 64)]),
    "batch_norm": (normalization.batch_norm, MAPS),
    "group_norm": (normalization.group_norm, MAPS),
    "smoothed_cross_entropy": (losses.smoothing, [(93, 3111), (2560, 1000)]),
    "entropy": (losses.entropy, [(93, 3111), (40960, 18)]),
}
# The same for tables that time no gradient.
FORWARD = {
    "embedding_dropout": (noise.embedding, [(651, 31_111), (40_960, 10_000)]),
    "mc_dropout": (noise.monte_carlo, [(93, 13), (320, 16)]),
}


def rows():
    for count, tables in ((2, TABLES), (1, FORWARD)):
        for name, (table, shapes) in tables.items():
            for shape in shapes:
                # Each table begins with float32 forward, and then the gradient.
                races = partial(itertools.islice, table([shape]), count)
                yield Row(f"`{name}`, {size(shape)}", races)
    for width in (311, 2560):
        yield Row(f"`drop_connect`, {size((width, width))}", partial(noise.drop_connect, [width]))
