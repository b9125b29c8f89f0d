"""The table, a topic a file. Each file is found by itself.

A file has `ROWS`, a list of `Row`. It may have `WITHOUT_ROWS`, which gives the reason for each
public function of its topic that does no work on a device.
"""

import importlib
import inspect
import pkgutil
import re

import jaxreg

TOPICS = [module.name for module in pkgutil.iter_modules(__path__)]
# Selectors read only paths and shapes, and layers add no maths to the functions that they call.
NO_ARRAY_WORK = ("select", "linen", "nnx")


def _module(topic):
    return importlib.import_module(f"{__name__}.{topic}")


def cases(topics, only=""):
    """The cases of these topics whose label matches a pattern."""
    rows = [row for topic in topics for row in _module(topic).ROWS]
    return [case for row in rows for case in row.cases() if re.search(only, case.label)]


def public_functions():
    """The shortest path below `jaxreg` of each public function."""
    packages = [
        f"{module.name}."
        for module in pkgutil.iter_modules(jaxreg.__path__)
        if not module.name.startswith("_") and module.name not in NO_ARRAY_WORK
    ]
    paths = {}
    for package in ["", *packages]:
        module = importlib.import_module(f"jaxreg.{package}".rstrip("."))
        for name in module.__all__:
            if callable(value := getattr(module, name)) and not inspect.isclass(value):
                paths.setdefault(value, package + name)
    return set(paths.values())


def missing():
    """The public functions that have neither a row nor a reason to have none."""
    settled = set()
    for module in map(_module, TOPICS):
        settled.update(getattr(module, "WITHOUT_ROWS", ()))
        for row in module.ROWS:
            settled.update([row.name.partition("[")[0], *row.covers])
    return sorted(public_functions() - settled)
