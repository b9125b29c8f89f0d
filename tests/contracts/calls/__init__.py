"""Each file here adds the calls of one topic to the table."""

import importlib
import pkgutil

from tests.contracts.calls.table import CALLS

for module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{module.name}")

__all__ = ["CALLS"]
