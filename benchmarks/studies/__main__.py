"""Runs the studies, and rewrites the tables, the chart and the CSV file of docs/evidence.md."""

import argparse
from pathlib import Path

from benchmarks.studies import report, studies

HERE = Path(__file__).parent
DOCS = HERE.parent.parent / "docs"


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", type=Path, required=True, metavar="DIR", help="a folder with Fashion-MNIST"
    )
    parser.add_argument("--cache", type=Path, default=HERE / "cache", help="holds finished runs")
    options = parser.parse_args(argv)
    try:
        options.cache.mkdir(parents=True, exist_ok=True)
        tasks = studies.tasks(options.data, options.cache)
    except OSError as error:
        parser.error(
            f"{error}. --data needs Fashion-MNIST's four files, and --cache a writable folder."
        )
    rows = [
        {"study": study.__name__, **row}
        for study, names in studies.STUDIES.items()
        for name in names
        for row in study(tasks[name])
    ]
    report.write(rows, DOCS)
    print(f"The results are in {DOCS / 'evidence.md'}")


if __name__ == "__main__":
    main()
