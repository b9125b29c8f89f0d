"""Formats scores, and writes them between a page's markers."""

import re

from benchmarks.harness import table

FORMATS = {
    "accuracy": ("Accuracy, %", 100, 1),
    "loss": ("Loss", 1, 3),
    "calibration": ("Calibration error, %", 100, 1),
}


def cell(experiment, arm, metric="accuracy"):
    """The mean and the sample standard deviation of a test score over the seeds."""
    _, scale, digits = FORMATS[metric]
    values = scale * experiment.scores(arm, metric)
    return f"{values.mean():.{digits}f} ± {values.std(ddof=1):.{digits}f}"


def cells(experiment, arm):
    return {title: cell(experiment, arm, metric) for metric, (title, *_) in FORMATS.items()}


def describe(arm):
    return ", ".join(f"`{name}={value}`" for name, value in arm.items())


def write(page, name, rows):
    opening, closing = f"<!-- {name} -->", f"<!-- /{name} -->"
    before, rest = page.read_text("utf-8").split(opening)
    page.write_text(f"{before}{opening}\n{table(rows)}\n{closing}{rest.split(closing)[1]}", "utf-8")


def clear(page):
    """Empties every table, so that a copy of the page shows only what is written next."""
    text = re.sub(
        r"(<!-- ([\w-]+) -->\n).*?(<!-- /\2 -->)", r"\1\3", page.read_text("utf-8"), flags=re.S
    )
    page.write_text(text, "utf-8")
