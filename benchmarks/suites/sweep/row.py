"""A row of the sweep: forward and gradient, each jitted and eager, against JAX peers only."""

import dataclasses
from collections.abc import Callable

import jax

from benchmarks import layers
from benchmarks.harness import Entry, Race


class Eager(Entry):
    foreign = False

    def __init__(self, entry):
        super().__init__(entry.function, *entry.arguments, jit=False)


def unchecked(result, reference):
    """An `agree` for peers that do the same amount of work by other conventions."""


def size(shape):
    return "×".join(map(str, shape))  # noqa: RUF001


def _interfaces(race):
    return " / ".join(f"{entry.median * 1e3:.3g}" for entry in race.ours.values())


@dataclasses.dataclass
class Row:
    """`races()` gives the forward race, then that with the gradient if there is one."""

    work: str
    races: Callable

    def run(self):
        cells = {"work": self.work}
        for mode, race in zip(("forward", "gradient"), self.races(), strict=False):
            # A peer with a Philox key is always faster than the same with the default key.
            peers = {
                name: entry
                for name, entry in race.peers.items()
                if not entry.foreign and f"{name}, Philox" not in race.peers
            }
            race = dataclasses.replace(
                race, peers=peers, others={}, seconds_each=0.04, least_rounds=5
            )
            ours = {name: Eager(entry) for name, entry in race.ours.items()}
            peers = {name: Eager(entry) for name, entry in peers.items()}
            jitted = race.run()
            cells[mode] = _interfaces(race)
            if peers:
                best = min(peers, key=lambda name: race.peers[name].median)
                peers = {best: peers[best]}
                cells.setdefault("peer", best)
                cells[mode] += f" {jitted['speed-up']}"
            if race.floor:
                cells[mode] += f" ({jitted['× floor']})"  # noqa: RUF001
            eager = Race(self.work, ours, peers, unchecked, seconds_each=0.02, least_rounds=3)
            eager.run()
            cells[f"eager {mode}"] = _interfaces(eager)
            if peers:
                ratio = next(iter(peers.values())).median / next(iter(ours.values())).median
                cells[f"eager {mode}"] += f" **{ratio:.2f}**"
        jax.clear_caches()
        return {"work": self.work, "peer": ""} | cells


def copy(_, x):
    return jax.tree.map(lambda leaf: leaf * 2, x)


def of_function(name, label, make, ours, peers=None, floor=copy, gradient=True, agree=unchecked):
    """The row of `ours(key, x)` for `x = make()`."""

    def races():
        x = make()
        for mode in (False, True)[: 1 + gradient]:

            def entry(f, key=layers.KEY, mode=mode):
                return layers.function(f, x, mode, key)

            yield Race(
                name,
                {"function": entry(ours)},
                {
                    peer: entry(f, layers.FAST_KEY if "Philox" in peer else layers.KEY)
                    for peer, f in (peers or {}).items()
                },
                agree,
                floor and entry(floor),
            )

    return Row(f"`{name}`, {label}", races)
