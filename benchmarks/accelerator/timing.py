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
ROUNDS, SECONDS_A_ROUND, SECONDS_A_CASE = 5, 0.01, 0.3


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


def compile_program(program):
    """What `Queued` takes."""
    return (
        program.lower(jax.devices()).compile(),
        compile_arguments(program.arguments),
        program.donate,
    )


@functools.cache
def compile_arguments(arguments):
    # These run once, so a search for their fastest kernels would be wasted.
    return jax.jit(arguments).lower().compile({"xla_gpu_autotune_level": 0})


def compile_cases(cases, deadline):
    """For each case that the devices can hold, a finished or cancelled future for each side."""
    jobs = {}
    with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as pool:
        # Whole steps take longest, so they start first.
        for case in sorted(cases, key=lambda case: not case.label.startswith("step")):
            if math.prod(case.row.mesh.values()) <= jax.device_count():
                sides = {"": case.ours, "peer ": case.peer}
                jobs[case.label] = {
                    side: pool.submit(compile_program, program)
                    for side, program in sides.items()
                    if program
                }
        everything = [job for sides in jobs.values() for job in sides.values()]
        concurrent.futures.wait(everything, max(deadline - time.monotonic(), 0))
        pool.shutdown(cancel_futures=True)
    return jobs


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
    # The compiler tries kernels out on the card, so no timing overlaps it.
    jobs = compile_cases(cases, deadline - SECONDS_A_CASE * len(cases))
    for case in cases:
        sides = jobs.pop(case.label, None)
        if sides is None:
            yield case, {"note": "needs more devices"}
        elif time.monotonic() >= deadline or any(job.cancelled() for job in sides.values()):
            yield case, {"note": "out of time"}
        else:
            try:
                yield case, time_case({side: job.result() for side, job in sides.items()})
            except jax.errors.JaxRuntimeError as error:
                if "RESOURCE_EXHAUSTED" not in str(error):
                    raise
                yield case, {"note": "out of memory"}


def main():
    parser = report.parser(__doc__)
    parser.add_argument("--minutes", type=float, default=9, help="start nothing after this long")
    parser.add_argument("--no-contracts", action="store_true", help="only time the rows")
    parser.add_argument("--output", type=Path, default=Path("build"), help="a folder for the CSV")
    options = parser.parse_args()
    deadline = time.monotonic() + 60 * options.minutes
    contracts = "not run"
    if not options.no_contracts:
        workers = 0 if importlib.util.find_spec("libtpu") else min(os.cpu_count() or 1, 16)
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
