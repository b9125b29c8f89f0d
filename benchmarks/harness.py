"""Times contenders on the same work, interleaved in one process."""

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

    def prepare(self):
        """Compiles, and returns the result of a first call."""
        if self.jit:
            start = time.process_time()
            jitted = jax.jit(self.function, donate_argnums=self.donate)
            self.function = jitted.lower(*self.arguments).compile()
            self.compile_seconds = time.process_time() - start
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

    def figures(self):
        figures = {"ms": f"{self.median * 1e3:.4g}", "spread": f"{self.spread:.2f}"}
        if self.jit:
            figures["compile CPU s"] = f"{self.compile_seconds:.2f}"
            figures["temporaries MiB"] = f"{self.temporary_bytes / 2**20:.1f}"
        return figures


@dataclasses.dataclass
class Race:
    """One case: the same work through each of our interfaces and through each peer.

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
        """Checks and times every contender, and returns a record for each."""
        roles = {"ours": self.ours, "peer": self.peers, "other": self.others}
        reference = None
        for entry in (entry for entries in roles.values() for entry in entries.values()):
            result = jax.tree.map(np.array, entry.prepare())
            reference = result if reference is None else reference
            self.agree(result, reference)
        if self.floor:
            self.floor.prepare()
            roles["floor"] = {"floor": self.floor}
        self.time([entry for entries in roles.values() for entry in entries.values()])
        return [
            {"case": self.work, "contender": name, "role": role, **entry.figures()}
            for role, entries in roles.items()
            for name, entry in entries.items()
        ]

    def time(self, entries):
        """The entries take turns, so that a change in the machine's speed reaches them all."""
        once = [entry.time(1) for entry in entries]
        rounds = int(np.clip(self.seconds_each / min(once), self.least_rounds, 41))
        for turn in range(rounds):
            for entry, seconds in zip(entries, once, strict=True):
                # Contenders that take seconds get three turns.
                if turn < 3 or turn * seconds < 8 * self.seconds_each:
                    if seconds < 0.02:
                        entry.call()  # The last contender's data is still in the caches.
                    calls = max(1, int(self.seconds_each / rounds / seconds))
                    entry.seconds.append(entry.time(calls))
                    if not entry.jit:
                        time.sleep(0.01)  # PyTorch's threads spin for a while after their work.


def close(tolerance):
    """An `agree` for deterministic work: equal to within a share of the largest value."""

    def agree(result, reference):
        for a, b in zip(jax.tree.leaves(result), jax.tree.leaves(reference), strict=True):
            a, b = np.asarray(a, np.float32), np.asarray(b, np.float32)
            assert np.abs(a - b).max() <= tolerance * np.abs(b).max(), np.abs(a - b).max()

    return agree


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
