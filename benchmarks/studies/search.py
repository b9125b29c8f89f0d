"""Cached runs, and the choices among them. Choices read validation scores only."""

import hashlib
import json
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.studies.training import train

SEEDS = 3
RATES = 0.0002, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2


@dataclass
class Experiment:
    """One network, data set and budget. An arm is a dict of settings that departs from plain."""

    network: Any
    data: dict
    steps: int
    batch_size: int
    knobs: tuple[str, ...]  # Those that are compiled in. An arm leaves the others at 0.
    cache: Path
    choosing_seeds: int = 1

    @classmethod
    def sized(cls, options, network, data, steps, batch_size, knobs, choosing_seeds=1):
        """The experiment as given, or a tiny one in quick mode."""
        if options.quick:
            network, steps = network.clone(width=8), 40
            data = {split: (x[:100], y[:100]) for split, (x, y) in data.items()}
        return cls(network, data, steps, batch_size, knobs, options.cache, choosing_seeds)

    def __post_init__(self):
        arrays = (np.asarray(array) for split in self.data.values() for array in split)
        self.fingerprint = hashlib.sha256(b"".join(map(np.ndarray.tobytes, arrays))).hexdigest()

    def run(self, arm, seed):
        network = self.network.clone(norm=arm.get("norm", self.network.norm))
        knobs = {name: value for name, value in arm.items() if name != "norm"}
        settings = {
            "network": [type(network).__name__, network.width, network.norm],
            "steps": self.steps,
            "batch_size": self.batch_size,
            "seed": seed,
            **knobs,
        }
        name = json.dumps([settings, self.fingerprint], sort_keys=True)
        path = self.cache / f"{hashlib.sha256(name.encode()).hexdigest()[:20]}.json"
        if not path.exists():
            start = time.process_time()
            knobs = dict.fromkeys(self.knobs, 0.0) | knobs
            scores = train(network, self.data, self.steps, self.batch_size, knobs, seed)
            seconds = time.process_time() - start
            # Renamed into place, so that an interrupted write is not taken for a result.
            draft = path.with_suffix(".part")
            draft.write_text(json.dumps({"settings": settings, "seconds": seconds, **scores}))
            draft.replace(path)
            accuracy, loss, _ = scores["validation"].values()
            print(f"{settings}: validation {accuracy:.1%}, {loss:.3f}; {seconds:.1f} s", flush=True)
        return json.loads(path.read_text())

    def merit(self, arm):
        """Mean validation accuracy over the choosing seeds, with the loss to break ties."""
        runs = [self.run(arm, seed)["validation"] for seed in range(self.choosing_seeds)]
        return tuple(np.mean([(run["accuracy"], -run["loss"]) for run in runs], 0))

    def tune(self, arm, name, values):
        """`arm`, with the best of `values` for that setting."""
        return max((arm | {name: value} for value in values), key=self.merit)

    def climb(self, arm):
        """`arm`, moved along `RATES` until neither neighbour is better."""
        while True:
            at = RATES.index(arm["learning_rate"])
            near = [RATES[at], *RATES[max(at - 1, 0) : at + 2]]
            best = self.tune(arm, "learning_rate", near)
            if best == arm:
                return arm
            arm = best

    def combine(self, plain, singles):
        """Adds the settings that helped alone, the best first, and keeps those that still help."""
        arm = plain
        for single in sorted(singles, key=self.merit, reverse=True):
            if self.merit(single) > self.merit(plain):
                arm = max(arm, single | arm, key=self.merit)
        return arm

    def scores(self, arm, metric, split="test"):
        """The metric for each seed. For reports only."""
        return np.array([self.run(arm, seed)[split][metric] for seed in range(SEEDS)])
