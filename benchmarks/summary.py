"""Sums up an operation's races in one row, and keeps their raw figures in a CSV file."""

import csv
import dataclasses
import statistics
from collections.abc import Callable
from pathlib import Path

import jax

RAW = Path(__file__).parent.parent / "docs" / "speed" / "timings.csv"


@dataclasses.dataclass
class Summary:
    """`races()` yields the `Race`s of one operation."""

    work: str
    races: Callable

    def run(self):
        """The geometric means of the speed-up and of the multiple of the floor, and their worst."""
        rows = [race.run() for race in self.races()]
        jax.clear_caches()
        self._record(rows)
        cells = {"work": self.work}
        for column, worst in (("speed-up", min), ("× floor", max)):  # noqa: RUF001
            if values := [float(row[column].strip("*")) for row in rows if column in row]:
                cells[column] = f"{statistics.geometric_mean(values):.2f}"
                cells[f"worst {column}"] = f"{worst(values):.2f}"
        return cells

    def _record(self, rows):
        header, *lines = csv.reader(RAW.read_text("utf-8").splitlines())
        lines = [line for line in lines if line[0] != self.work] + [
            [self.work, row["work"], column, cell.strip("*")]
            for row in rows
            for column, cell in row.items()
            if column != "work"
        ]
        with RAW.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows([header, *lines])
