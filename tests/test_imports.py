"""Imports point one way: _core and select <- the pure packages <- optim, linen and nnx."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

SOURCE = Path(__file__).parent.parent / "jaxreg"
BASE, TOP = {"_core", "select"}, {"optim", "linen", "nnx"}


def imported(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)


@pytest.mark.parametrize(
    "package",
    sorted(p.stem for p in SOURCE.iterdir() if p.stem not in ("py", "__pycache__", "__init__")),
)
def test_layers(package):
    for path in [*SOURCE.glob(f"{package}.py"), *SOURCE.glob(f"{package}/**/*.py")]:
        for root, *rest in imported(path):
            if root == "jaxreg":
                assert rest[0] in BASE if package in BASE else rest[0] not in TOP - {package}, path
            else:
                assert not any(part.startswith("_") for part in rest), path
                assert root != "flax" or package in ("linen", "nnx"), path


def test_the_top_level_loads_neither_flax_nor_matplotlib():
    program = "import sys, jaxreg; assert not {'flax', 'matplotlib'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True, cwd=SOURCE.parent)
