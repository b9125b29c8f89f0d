"""Reads the tables of the two pages, and pairs each row with its check."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import jax
import optax

import jaxreg
from jaxreg import augment, linen, optim

PAGES = [Path(__file__).parents[2] / "docs" / name for name in ("moving.md", "porting-deit.md")]
KEY = jax.random.key(0)
# The names that a cell may use without a prefix.
OURS = {
    name: getattr(module, name)
    for module in (jaxreg, augment, linen, optim)
    for name in module.__all__
} | {"jaxreg": jaxreg, "augment": augment, "optim": optim, "reg": linen}
OURS |= {"optax": optax, "key": KEY}


class Row(NamedTuple):
    """A row of a table. A check runs the code in its cells, so the page cannot drift from it."""

    section: str
    cells: tuple[str, ...]

    @property
    def name(self):
        return self.cells[0].replace("`", "")

    def code(self, cell):
        return re.findall(r"`([^`]+)`", self.cells[cell])

    def theirs(self, module, span=0, /, **names):
        """Evaluates a span of code in the first cell, among the names of a module."""
        return eval(self.code(0)[span], {n: getattr(module, n) for n in dir(module)} | names)

    def ours(self, span=0, /, **names):
        """Evaluates a span of code in the last cell."""
        return eval(self.code(-1)[span], OURS | names)

    def options(self, span=0, /, **names):
        """The keyword arguments that a span in the last cell lists."""
        return eval(f"dict({self.code(-1)[span]})", OURS | names)


class Check(NamedTuple):
    section: str
    start: str
    run: Callable

    def covers(self, row):
        return row.section == self.section and row.name.startswith(self.start)


CHECKS = []


def section(heading):
    """Makes a decorator, which takes how the checked rows under this heading begin."""

    def check(*starts):
        def register(function):
            CHECKS.extend(Check(heading, start, function) for start in starts)
            return function

        return register

    return check


def rows():
    for page in PAGES:
        heading, in_table = "", False
        for line in page.read_text("utf-8").splitlines():
            if line.startswith("## "):
                heading = line.removeprefix("## ")
            if in_table and line.startswith("|"):
                yield Row(heading, tuple(cell.strip() for cell in line.split("|")[1:-1]))
            else:
                in_table = bool(re.fullmatch(r"\|[-:| ]+", line))
