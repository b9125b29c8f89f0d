"""Imports point one way, and no package reaches into another's private modules."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

SOURCE = Path(__file__).parent.parent / "jaxreg"
PACKAGES = sorted({p.stem for p in SOURCE.iterdir()} - {"py", "__pycache__", "__init__"})
# A package imports from its own level and those below, but one adapter never from another.
LEVELS = {"_core": 0, "select": 1, "_layers": 3, "optim": 4, "linen": 4, "nnx": 4}
PURE, ADAPTER = 2, 4
EACH = pytest.mark.parametrize("package", PACKAGES)


def files(package):
    return [*SOURCE.glob(f"{package}.py"), *SOURCE.glob(f"{package}/**/*.py")]


def imported(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, path
            yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)


@EACH
def test_imports_point_down_at_public_names(package):
    for path in files(package):
        for root, *rest in imported(path):
            if root == "jaxreg" and rest[0] == package:
                continue
            if root == "jaxreg":
                other, *rest = rest
                assert other in PACKAGES, path
                assert LEVELS.get(other, PURE) <= min(LEVELS.get(package, PURE), ADAPTER - 1), path
            assert not any(part.startswith("_") for part in rest), path
            assert root != "flax" or package in ("linen", "nnx"), path


@EACH
def test_one_module_knows_the_cpu_back_end(package):
    # The barrier in `dtypes` keeps a sum exact, on every back end.
    words = ("optimization_barrier", "platform_dependent", "device_count", "default_backend")
    knowing = [path for path in files(package) if any(w in path.read_text("utf-8") for w in words)]
    assert [path for path in knowing if path.name not in ("cpu.py", "dtypes.py")] == []


@pytest.mark.slow
def test_the_top_level_loads_its_heavy_packages_on_first_use():
    program = (
        "import sys, jaxreg; assert not {'flax', 'matplotlib', 'optax'} & set(sys.modules);"
        "jaxreg.augment.mixup, jaxreg.optim.max_norm, jaxreg.linen.Dropout, jaxreg.nnx.Dropout;"
        "jaxreg.validation.k_fold, jaxreg.ensemble.bagging; assert not hasattr(jaxreg, 'oops')"
    )
    subprocess.run([sys.executable, "-c", program], check=True, cwd=SOURCE.parent)
