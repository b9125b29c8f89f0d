"""Runs the benchmarks and writes each table between its markers in docs/speed/<suite>.md."""

import argparse
import importlib
import os
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

from benchmarks import suites

# Without these, glibc returns large buffers to the kernel and page faults swamp every timing.
ALLOCATOR = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": "8000000000",
    "MALLOC_ARENA_MAX": "1",
}
PAGES = Path(__file__).parent.parent / "docs" / "speed"


def run(suite, only_table, only_work):
    import jax

    from benchmarks.harness import table

    for name, races in importlib.import_module(f"benchmarks.suites.{suite}").TABLES.items():
        if only_table not in ("", name):
            continue
        rows = []
        for race in races():
            if re.search(only_work, race.work):
                rows.append(race.run())
                print(
                    "; ".join(f"{column}: {cell}" for column, cell in rows[-1].items()), flush=True
                )
        if only_work:
            continue
        device = jax.devices()[0].device_kind
        caption = f"Milliseconds on {device}, {os.cpu_count()} cores, jax {jax.__version__}."
        page, opening, closing = PAGES / f"{suite}.md", f"<!-- {name} -->", f"<!-- /{name} -->"
        before, rest = page.read_text("utf-8").split(opening)
        body = f"{opening}\n{caption}\n\n{table(rows)}\n{closing}"
        page.write_text(before + body + rest.split(closing)[1], "utf-8")


def main():
    names = [module.name for module in pkgutil.iter_modules(suites.__path__)]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "suites", nargs="*", default=names, help=f"SUITE or SUITE:TABLE, of {names}"
    )
    parser.add_argument("--only", default="", help="run rows that match this regex; write nothing")
    arguments = parser.parse_args()
    if not ALLOCATOR.items() <= os.environ.items():
        command = [sys.executable, "-m", "benchmarks", *sys.argv[1:]]
        sys.exit(subprocess.call(command, env=os.environ | ALLOCATOR))
    for choice in arguments.suites:
        suite, _, only_table = choice.partition(":")
        if suite not in names:
            parser.error(f"there is no suite {suite!r}; choose from {names}")
        run(suite, only_table, arguments.only)


if __name__ == "__main__":
    main()
