"""Times contenders on the same work, interleaved in one process, and formats the result."""

import dataclasses
import time
from collections.abc import Callable

import jax
import numpy as np


class Entry:
    """A function and its arguments. It is compiled with `jax.jit` unless `jit=False`."""

    def __init__(self, function, *arguments, jit=True, donate=()):
        self.function, self.arguments, self.jit, self.donate = function, [*arguments], jit, donate
        self.compile_seconds = self.temporary_bytes = None
        self.seconds = []

    @property
    def foreign(self):
        """Whether it runs in another library than JAX."""
        return not self.jit

    def prepare(self):
        """Compiles, and returns the result of a first call."""
        if self.jit:
            start = time.perf_counter()
            jitted = jax.jit(self.function, donate_argnums=self.donate)
            self.function = jitted.lower(*self.arguments).compile()
            self.compile_seconds = time.perf_counter() - start
            self.temporary_bytes = self.function.memory_analysis().temp_size_in_bytes
        return self.call()

    def call(self):
        return jax.block_until_ready(self.launch())

    def launch(self):
        """Starts a run. The leading results replace donated arguments, as in a training loop."""
        result = self.function(*self.arguments)
        if self.donate:
            for index, fresh in zip(self.donate, result, strict=False):
                self.arguments[index] = fresh
        return result

    def time(self, calls):
        start = time.perf_counter()
        for _ in range(calls):
            self.call()
        return (time.perf_counter() - start) / calls

    @property
    def median(self):
        return float(np.median(self.seconds))

    @property
    def spread(self):
        low, high = np.percentile(self.seconds, [25, 75])
        return (high - low) / self.median


@dataclasses.dataclass
class Race:
    """One row of a table: the same work through each of our interfaces and through each peer.

    `agree(result, reference)` asserts that a contender did the same work as our first interface.
    `floor` reads and writes the same bytes, or is the same step without the regularizer.
    `others` are timed for comparison, and left out of the speed-up.
    """

    work: str
    ours: dict[str, Entry]
    peers: dict[str, Entry]
    agree: Callable
    floor: Entry | None = None
    seconds_each: float = 0.25
    others: dict[str, Entry] = dataclasses.field(default_factory=dict)
    least_rounds: int = 9

    def run(self):
        """Times everything, and returns the row's cells by column."""
        entries = {**self.ours, **self.peers, **self.others}
        reference = None
        for entry in entries.values():
            result = jax.tree.map(np.array, entry.prepare())
            reference = result if reference is None else reference
            self.agree(result, reference)
        if self.floor:
            self.floor.prepare()
            entries["floor"] = self.floor

        once = {name: entry.time(1) for name, entry in entries.items()}
        rounds = int(np.clip(self.seconds_each / min(once.values()), self.least_rounds, 41))
        for turn in range(rounds):
            for name, entry in entries.items():
                # Contenders that take seconds get three turns.
                if turn < 3 or turn * once[name] < 8 * self.seconds_each:
                    calls = max(1, int(self.seconds_each / rounds / once[name]))
                    if once[name] < 0.02:
                        entry.call()  # The last contender's data is still in the caches.
                    entry.seconds.append(entry.time(calls))
                    if entry.foreign:
                        time.sleep(0.01)  # PyTorch's threads spin for a while after their work.
        return self._cells(entries)

    def _cells(self, entries):
        ours = max(self.ours.values(), key=lambda entry: entry.median)
        peer = min(self.peers.values(), key=lambda entry: entry.median, default=None)
        cells = {"work": self.work}
        cells |= {name: _digits(entry.median * 1e3) for name, entry in entries.items()}
        if peer:
            cells["speed-up"] = f"**{peer.median / ours.median:.2f}**"
        if self.floor:
            cells["× floor"] = f"{ours.median / self.floor.median:.2f}"  # noqa: RUF001
        cells["spread"] = f"{ours.spread:.0%}"
        pair = [entry for entry in (ours, peer) if entry and entry.jit]
        cells["compile s"] = " / ".join(f"{entry.compile_seconds:.2f}" for entry in pair)
        cells["temp MB"] = " / ".join(f"{entry.temporary_bytes / 1e6:.1f}" for entry in pair)
        return cells


def close(tolerance):
    """An `agree` for deterministic work: equal to within a share of the largest value."""

    def agree(result, reference):
        for a, b in zip(jax.tree.leaves(result), jax.tree.leaves(reference), strict=True):
            a, b = np.asarray(a, np.float32), np.asarray(b, np.float32)
            assert np.abs(a - b).max() <= tolerance * np.abs(b).max(), np.abs(a - b).max()

    return agree


def _digits(value):
    return f"{value:.0f}" if value >= 100 else f"{value:#.3g}"


def table(rows):
    """Markdown for rows of cells. A column keeps its place even if some rows lack it."""
    columns = []
    for row in rows:
        names = list(row)
        for index, name in enumerate(names):
            if name not in columns:
                later = [columns.index(other) for other in names[index:] if other in columns]
                columns.insert(min(later, default=len(columns)), name)
    lines = [columns, ["---"] + ["--:"] * (len(columns) - 1)]
    lines += [[row.get(name, "") for name in columns] for row in rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
