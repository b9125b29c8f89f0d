"""Times jaxreg and its peers, and rewrites the figures, table and chart in docs/speed/."""

import argparse
import importlib
import os
import re
import subprocess
import sys

import jax

from benchmarks import summary
from benchmarks.accelerator.report import write_csv

# Without these, glibc returns large buffers to the kernel and page faults swamp every timing.
ALLOCATOR = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": "8000000000",
    "MALLOC_ARENA_MAX": "1",
}


def run(suite, only):
    """Replaces the records of each operation as soon as it is timed."""
    for operation, races in importlib.import_module(
        f"benchmarks.suites.{suite}"
    ).OPERATIONS.items():
        if not re.search(only, operation):
            continue
        names = {"suite": suite, "operation": operation}
        records = [names | record for race in races() for record in race.run()]
        jax.clear_caches()
        print(*next(summary.rows(summary.ratios(records))).values(), sep="  ", flush=True)
        saved = {}
        for record in summary.read():
            saved.setdefault((record["suite"], record["operation"]), []).append(record)
        saved[suite, operation] = records
        write_csv(summary.TIMINGS, [record for records in saved.values() for record in records])


def main():
    names = list(summary.TOPICS)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", default=names, help=f"any of {names}")
    parser.add_argument("--only", default="", metavar="REGEX", help="the operations to time")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(names):
        parser.error(f"there is no suite {min(unknown)!r}; choose from {names}")
    if not ALLOCATOR.items() <= os.environ.items():
        command = [sys.executable, "-m", "benchmarks", *sys.argv[1:]]
        sys.exit(subprocess.call(command, env=os.environ | ALLOCATOR))
    for suite in arguments.suites:
        run(suite, arguments.only)
    summary.publish()


if __name__ == "__main__":
    main()
