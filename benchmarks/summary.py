"""Sums up docs/speed/timings.csv in the chart and the table of docs/speed/README.md."""

import csv
import re
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean

from matplotlib.figure import Figure

from benchmarks.harness import table

PAGES = Path(__file__).parent.parent / "docs" / "speed"
TIMINGS = PAGES / "timings.csv"
# The suites, in the order of the page.
TOPICS = {
    "steps": "Whole steps",
    "attention": "Attention",
    "dropout": "Dropout",
    "normalization": "Normalization",
    "losses": "Losses",
    "augment": "Augmentation",
    "optimizers": "Optimizers",
    "selection": "Model selection",
}


def read():
    return list(csv.DictReader(TIMINGS.read_text("utf-8").splitlines()))


def ratios(records):
    """For each suite and operation: the speed-ups of its cases, and their multiples of the floor.

    A case counts our slowest interface against the fastest peer.
    """
    cases = defaultdict(lambda: defaultdict(list))
    for r in sorted(records, key=lambda r: list(TOPICS).index(r["suite"])):
        cases[r["suite"], r["operation"], r["case"]][r["role"]].append(float(r["ms"]))
    result = defaultdict(lambda: ([], []))
    for (suite, operation, _), times in cases.items():
        speed_ups, floors = result[suite, operation]
        speed_ups += [min(times["peer"]) / max(times["ours"])] if times["peer"] else []
        floors += [max(times["ours"]) / floor for floor in times["floor"]]
    return result


def rows(operations):
    def cell(values, summary):
        return f"{summary(values):.2f}" if values else ""

    for (_, operation), (speed_ups, floors) in operations.items():
        yield {
            "Operation": operation,
            "Speed-up": cell(speed_ups, geometric_mean),
            "Worst case": cell(speed_ups, min),
            "Times the floor": cell(floors, geometric_mean),
        }


def chart(operations):
    raced = {key: speed_ups for key, (speed_ups, _) in operations.items() if speed_ups}
    figure = Figure((8, 1 + 0.2 * len(raced)), layout="constrained")
    suites = list(dict.fromkeys(suite for suite, _ in raced))
    counts = [sum(suite == other for other, _ in raced) + 0.4 for suite in suites]
    axes = figure.subplots(len(suites), sharex=True, height_ratios=counts, squeeze=False)[:, 0]
    for ax, suite in zip(axes, suites, strict=True):
        own = {name.replace("`", ""): v for (other, name), v in raced.items() if other == suite}
        for row, values in enumerate(own.values()):
            mean = geometric_mean(values)
            color = "tab:blue" if mean >= 1 else "tab:orange"
            ax.plot(values, [row] * len(values), "|", color=color, alpha=0.5)
            ax.plot(mean, row, "o", color=color)
        ax.axvline(1, color="black", linewidth=0.8)
        ax.set(xscale="log", ylim=(len(own) - 0.3, -0.7))
        ax.set_yticks(range(len(own)), own, fontsize=8)
        ax.text(0.99, 0.5, TOPICS[suite], transform=ax.transAxes, ha="right", color="grey")
        ax.grid(axis="x", alpha=0.3)
    ticks = [0.03, 0.1, 0.3, 1, 3, 10, 30]
    axes[-1].set_xticks(ticks, map(str, ticks))
    axes[-1].set_xlabel("Speed-up over the fastest peer: each case, and their geometric mean")
    return figure


def publish():
    operations, page = ratios(read()), PAGES / "README.md"
    chart(operations).savefig(PAGES / "timings.png", dpi=110)
    body = f"<!-- timings -->\n{table(list(rows(operations)))}\n<!-- /timings -->"
    text = re.sub("(?s)<!-- timings -->.*<!-- /timings -->", body, page.read_text("utf-8"))
    page.write_text(text, "utf-8")
