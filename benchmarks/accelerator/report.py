"""The command line and the output that counting and timing share."""

import argparse
import csv
from pathlib import Path

from benchmarks.accelerator import rows

PAGES = Path(__file__).parents[2] / "docs" / "speed"


def parser(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("topics", nargs="*", metavar="topic", help=f"any of {rows.TOPICS}")
    parser.add_argument(
        "--only", default="", metavar="REGEX", help="lines to run, such as '^dropout gradient'"
    )
    return parser


def chosen_cases(parser, options):
    if unknown := set(options.topics) - set(rows.TOPICS):
        parser.error(f"there is no topic {min(unknown)!r}; choose from {rows.TOPICS}")
    cases = rows.cases(options.topics or rows.TOPICS, options.only)
    return cases or parser.error(f"no row matches --only {options.only!r}")


def write_csv(path, lines):
    """Writes dictionaries, each of which may lack some of the columns."""
    columns = dict.fromkeys(column for line in lines for column in line)
    with open(path, "w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(columns), lineterminator="\n")
        writer.writeheader()
        writer.writerows(lines)
