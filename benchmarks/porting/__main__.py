"""Runs the check of each row of docs/moving.md and docs/porting-deit.md."""

import argparse
import importlib
import os
import pkgutil
import re
import sys
import traceback

os.environ["KERAS_BACKEND"] = "jax"

import keras
import torch

from benchmarks.porting import checks, pages


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="REGEX", help="such as '^Keras: LSTM'")
    only = parser.parse_args().only
    for module in pkgutil.iter_modules(checks.__path__):
        importlib.import_module(f"{checks.__name__}.{module.name}")

    rows, passed = list(pages.rows()), 0
    failures = [
        f"{check.section}: {check.start}: has a check, but no row"
        for check in pages.CHECKS
        if not any(map(check.covers, rows))
    ]
    for row in rows:
        label = f"{row.section}: {row.name}"
        found = [check for check in pages.CHECKS if check.covers(row)]
        if not found:
            failures.append(f"{label}: has no check")
        elif re.search(only, label):
            keras.utils.set_random_seed(
                0
            )  # This seeds Python and NumPy too, from which timm draws.
            torch.manual_seed(0)
            try:
                for check in found:
                    check.run(row)
            except Exception:
                traceback.print_exc(limit=4)
                failures.append(f"{label}: is wrong")
            else:
                passed += 1
                print(f"{label}: ok", flush=True)
    print(f"{passed} of {len(rows)} rows were checked and hold.")
    sys.exit("\n".join(failures) or None)


if __name__ == "__main__":
    main()
