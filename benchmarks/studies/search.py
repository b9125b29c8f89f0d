"""Cached runs, and the search that every arm gets. The search is never given the test set."""

import functools
import hashlib
import json
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.studies import training

SEARCH_SEED, FRESH_SEEDS = 0, (1, 2, 3, 4, 5)
RATES = 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3


@dataclass(frozen=True)
class Task:
    """A network and its data. An arm is a dict of `training.train`'s keyword arguments."""

    name: str
    network: Any
    data: dict
    lengths: tuple[int, int, int]  # In epochs.
    cache: Path

    @functools.cached_property
    def _checksum(self):
        arrays = [array for split in self.data.values() for array in split]
        return hashlib.sha256(b"".join(map(np.ndarray.tobytes, arrays))).hexdigest()

    def run(self, arm, seed, splits=("train", "validation", "test")):
        """The result of `training.train`, from the cache if the same computation was done."""
        names = tuple(sorted(arm.keys() - {"learning_rate", "epochs", "decay", "every"}))
        code = training.fingerprint(self.network, self.data["train"][0].shape, names)
        identity = json.dumps([code, self._checksum, splits, arm, seed], sort_keys=True)
        path = self.cache / f"{hashlib.sha256(identity.encode()).hexdigest()[:20]}.npz"
        if not path.exists():
            start, data = time.process_time(), {split: self.data[split] for split in splits}
            result = training.train(self.network, data, seed, **arm)
            seconds = time.process_time() - start
            # Renamed into place, so that an interrupted write is not taken for a result.
            draft = path.with_suffix(".part.npz")
            np.savez(draft, seconds=seconds, **result)
            draft.replace(path)
            loss, accuracy = result["validation curve"][-1]
            print(
                f"{self.name} {arm} seed {seed}: validation {accuracy:.2%}, {loss:.3f}; "
                f"{seconds:.0f} s",
                flush=True,
            )
        with np.load(path) as file:
            return dict(file)

    def trial(self, arm):
        """The validation curve on the search seed: a row of loss and accuracy per evaluation."""
        return self.run(arm, SEARCH_SEED, ("train", "validation"))["validation curve"]

    def merit(self, arm):
        """The last validation accuracy, with the loss to break ties."""
        loss, accuracy = self.trial(arm)[-1]
        return accuracy, -loss

    def search(self, candidates):
        """The best of the candidate strengths, at its best learning rate and length."""
        start = {"learning_rate": 0.01, "epochs": self.lengths[1]}
        arm = max((start | knobs for knobs in candidates), key=self.merit)
        return climb(arm, self.merit, learning_rate=RATES, epochs=self.lengths)


def climb(arm, merit, **grids):
    """`arm`, moved to its best neighbour on the grids until no neighbour has more merit."""
    near = [arm]
    for name, values in grids.items():
        at = values.index(arm[name])
        near += [arm | {name: value} for value in values[max(at - 1, 0) : at + 2]]
    best = max(near, key=merit)
    return arm if best is arm else climb(best, merit, **grids)
