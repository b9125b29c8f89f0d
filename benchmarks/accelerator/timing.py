"""Runs the contracts on this machine's accelerator, and then times each row beside its peer."""

import concurrent.futures
import contextlib
import functools
import importlib.util
import math
import os
import re
import signal
import statistics
import subprocess
import sys
import time
from pathlib import Path

import jax

from benchmarks.accelerator import report
from benchmarks.harness import Entry

ROOT = Path(__file__).parents[2]
ROUNDS, SECONDS_A_ROUND = 5, 0.02


class Queued(Entry):
    """Waits only for the last of its calls, so that the host's dispatch overlaps the work."""

    def __init__(self, compiled, arguments, donate):
        placed = jax.tree.map(
            lambda sharding, leaf: jax.device_put(leaf, sharding),
            compiled.input_shardings[0],
            tuple(arguments()),
            is_leaf=lambda sharding: sharding is None,
        )
        super().__init__(compiled, *placed, jit=False, donate=donate)

    def time(self, calls):
        start = time.perf_counter()
        for _ in range(calls - 1):
            self.launch()
        self.call()
        return (time.perf_counter() - start) / calls


def run_contracts(seconds, workers):
    """Returns a verdict. This precedes our own use of JAX, as a TPU serves one process."""
    command = [sys.executable, "-m", "pytest", "-q", "tests/contracts/test_contracts.py"]
    with subprocess.Popen([*command, f"-n={workers}"], cwd=ROOT) as tests:
        try:
            return "failed" if tests.wait(seconds) else "passed"
        except subprocess.TimeoutExpired:
            tests.send_signal(signal.SIGINT)  # Pytest then reports what it has run.
            with contextlib.suppress(subprocess.TimeoutExpired):
                tests.wait(15)
            tests.kill()
            return "unfinished"


def compile_case(case):
    """For each side, what `Queued` takes."""
    sides = {"": case.ours, "peer ": case.peer}
    recipe = functools.cache(lambda arguments: jax.jit(arguments).lower().compile())
    return {
        side: (program.lower(jax.devices()).compile(), recipe(program.arguments), program.donate)
        for side, program in sides.items()
        if program
    }


def time_case(compiled):
    entries = {side: Queued(*parts) for side, parts in compiled.items()}
    calls = {}
    for side, entry in entries.items():
        entry.prepare()
        calls[side] = math.ceil(SECONDS_A_ROUND / entry.time(1))
    for _ in range(ROUNDS):
        for side, entry in entries.items():
            entry.seconds.append(entry.time(calls[side]))
    figures = {}
    for side, entry in entries.items():
        temporaries = entry.function.memory_analysis().temp_size_in_bytes
        figures[f"{side}ms"] = float(f"{entry.median * 1e3:.4g}")
        figures[f"{side}temporaries MiB"] = round(temporaries / 2**20, 1)
    if "peer " in entries:
        figures["speed-up"] = round(entries["peer "].median / entries[""].median, 3)
    return figures


def time_cases(cases, deadline):
    """Yields each case with its figures, or with a note that says why it has none."""
    threads = os.cpu_count() or 1
    with concurrent.futures.ThreadPoolExecutor(threads) as pool:
        for start in range(0, len(cases), threads):
            group, jobs = cases[start : start + threads], {}
            for index, case in enumerate(group):
                fits = math.prod(case.row.mesh.values()) <= jax.device_count()
                if fits and time.monotonic() < deadline:
                    jobs[index] = pool.submit(compile_case, case)
            # The compiler tries kernels out on the card, so no timing overlaps it.
            concurrent.futures.wait(jobs.values())
            for index, case in enumerate(group):
                if time.monotonic() >= deadline:
                    yield case, {"note": "out of time"}
                elif index not in jobs:
                    yield case, {"note": "needs more devices"}
                else:
                    try:
                        yield case, time_case(jobs.pop(index).result())
                    except jax.errors.JaxRuntimeError as error:
                        if "RESOURCE_EXHAUSTED" not in str(error):
                            raise
                        yield case, {"note": "out of memory"}


def main():
    parser = report.parser(__doc__)
    parser.add_argument("--minutes", type=float, default=8, help="start nothing after this long")
    parser.add_argument("--no-contracts", action="store_true", help="only time the rows")
    parser.add_argument("--output", type=Path, default=Path("build"), help="a folder for the CSV")
    options = parser.parse_args()
    deadline = time.monotonic() + 60 * options.minutes
    contracts = "not run"
    if not options.no_contracts:
        workers = 0 if importlib.util.find_spec("libtpu") else min(os.cpu_count() or 1, 8)
        contracts = run_contracts(60 * options.minutes * 0.4, workers)

    cases = report.chosen_cases(parser, options)
    card = jax.devices()[0].device_kind
    machine = {"card": card, "jax": jax.__version__, "contracts": contracts}
    print(f"Timing on {card}, with jax {jax.__version__}.")
    options.output.mkdir(parents=True, exist_ok=True)
    path = options.output / f"times-{re.sub(r'[^a-z0-9]+', '-', card.lower())}.csv"
    lines = []
    for case, figures in time_cases(cases, deadline):
        print(f"{case.label:<48}", ", ".join(f"{k} {v}" for k, v in figures.items()), flush=True)
        lines.append({**machine, "row": case.row.name, "pass": case.direction, **figures})
        report.write_csv(path, lines)

    if gains := [line["speed-up"] for line in lines if "speed-up" in line]:
        mean = statistics.geometric_mean(gains)
        print(
            f"Speed-up over the peers: {mean:.2f} as a geometric mean, {min(gains):.2f} at worst."
        )
    timed = sum("ms" in line for line in lines)
    print(f"Contracts: {contracts}. Timed {timed} of {len(lines)} lines, and wrote {path}.")
    if contracts in ("failed", "unfinished"):
        sys.exit(1)


if __name__ == "__main__":
    main()
