"""Runs the studies and writes each table between its markers in docs/evidence.md."""

import argparse
import shutil
from functools import partial
from pathlib import Path

from benchmarks.studies import images, report, signals

HERE = Path(__file__).parent
PAGE = HERE.parent.parent / "docs" / "evidence.md"
SIGNALS = {name.lower(): partial(signals.study, name) for name in signals.NETWORKS}
IMAGES = {"ladder": images.ladder, "batch-sizes": images.batch_sizes}
STUDIES = SIGNALS | IMAGES


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=[*STUDIES], help=f"any of {[*STUDIES]}")
    parser.add_argument("--data", type=Path, metavar="DIR", help="a folder with Fashion-MNIST")
    parser.add_argument("--cache", type=Path, default=HERE / "cache", help="holds finished runs")
    parser.add_argument(
        "--quick",
        action="store_true",
        help="tiny runs, reported in a copy of the page in the cache",
    )
    options = parser.parse_args(argv)
    for name in options.studies:
        if name not in STUDIES:
            parser.error(f"there is no study {name!r}; choose from {[*STUDIES]}")
        if name in IMAGES and not (options.data and len([*options.data.glob("*-ubyte.gz")]) >= 4):
            parser.error(
                f"{name} needs Fashion-MNIST's four *-ubyte.gz files, but --data is "
                f"{options.data}. Name their folder, or run only {' '.join(SIGNALS)}."
            )
    options.cache.mkdir(parents=True, exist_ok=True)
    page = Path(shutil.copy(PAGE, options.cache)) if options.quick else PAGE
    if options.quick:
        report.clear(page)
    for name in options.studies:
        for marker, rows in STUDIES[name](options):
            report.write(page, marker, rows)
    print(f"The tables are in {page}")


if __name__ == "__main__":
    main()
