import jaxreg
from jaxreg import ensemble
from tests.contracts.row import Row, not_numeric


def sample(key, x, rate, **options):
    return ensemble.monte_carlo(
        key, lambda key: jaxreg.dropout(key, x, rate), 5, chunk_size=2, **options
    )


def summary():
    return ensemble.uncertainty(Row("").input(), "logits")


ROWS = [
    Row(
        "ensemble.monte_carlo",
        lambda *args: sample(*args).swapaxes(0, 1),
        knob=0.3,
        golden=-17.7262,
    ),
    Row(
        "ensemble.monte_carlo[summary]",
        lambda *args: sample(*args, summarize="logits"),
        golden=-0.4463,
        knob=0.3,
        widens=True,
    ),
    Row(
        "ensemble.uncertainty",
        lambda key, x, _: ensemble.uncertainty(x.swapaxes(0, 1), "logits"),
        widens=True,
    ),
    not_numeric("ensemble.Uncertainty", "a result", summary),
]
