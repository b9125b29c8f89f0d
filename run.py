"""Sets up a virtual environment in .venv/ and runs one of the project's jobs in it.

python run.py quickstart [--data DIR]   train a network plain and regularized
python run.py test [PYTEST ARGUMENTS]   run the tests and the doctests
python run.py lint                      run ruff and pyright
python run.py docs                      build the manual into site/
python run.py benchmarks [SUITE ...]    time jaxreg and its peers, and rewrite docs/speed/
python run.py budgets [TOPIC ...]       compile for an H100, with no GPU, and check the budgets
python run.py accelerator BACKEND       test and time on a real card: cuda13, cuda12 or tpu
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
# The extra that each job needs, and its arguments to Python. The user's follow the last.
JOBS = {
    "quickstart": ("examples", [[ROOT / "examples" / "quickstart.py"]]),
    "test": (
        "test",
        [["-m", "pytest", "-q", "-n=auto", "--maxprocesses=8", "--dist=worksteal"]],
    ),
    "lint": (
        "lint",
        [["-m", "ruff", "check"], ["-m", "ruff", "format", "--check"], ["-m", "pyright"]],
    ),
    "docs": ("docs", [["-m", "docs.pages"], ["-m", "zensical", "build", "--clean", "--strict"]]),
    "benchmarks": ("benchmarks", [["-m", "benchmarks"]]),
    "budgets": ("budgets", [["-m", "benchmarks.accelerator"]]),
    "accelerator": ("test", [["-m", "benchmarks.accelerator.timing"]]),
}
BACKENDS = ("cuda13", "cuda12", "tpu", "cpu")


def main(job="", *arguments):
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(f"jaxreg needs Python 3.11 or later, and this is {sys.version.split()[0]}.")
    if job not in JOBS:
        sys.exit(__doc__)
    extra, commands = JOBS[job]
    name, packages = f"py{sys.version_info.major}.{sys.version_info.minor}", []
    # JAX loads every plugin that it finds, so a job that needs one has an environment to itself.
    if job == "budgets":
        name += "-budgets"
    elif job == "accelerator":
        if not arguments or arguments[0] not in BACKENDS:
            sys.exit(f"Name the back end first, one of {', '.join(BACKENDS)}.")
        backend, *arguments = arguments
        name, packages = f"{name}-{backend}", [f"jax[{backend}]"]
    home = ROOT / ".venv" / name
    python = home / ("Scripts" if os.name == "nt" else "bin") / "python"
    installed, project = home / f"installed-{extra}", (ROOT / "pyproject.toml").read_bytes()
    if not home.exists():
        venv.create(home, with_pip=True)
    if not installed.exists() or installed.read_bytes() != project:
        print(f"Installing jaxreg[{extra}] in {home} ...", flush=True)
        packages += ["-e", f"{ROOT}[{extra}]"]
        subprocess.check_call([python, "-m", "pip", "install", "-q", *packages])
        installed.write_bytes(project)
    # Pyright finds the packages through the first Python on the path.
    environment = os.environ | {"PATH": f"{python.parent}{os.pathsep}{os.environ['PATH']}"}
    for command in [*commands[:-1], [*commands[-1], *arguments]]:
        subprocess.check_call(
            [python, *command], cwd=None if job == "quickstart" else ROOT, env=environment
        )


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except subprocess.CalledProcessError as error:
        sys.exit(error.returncode)
