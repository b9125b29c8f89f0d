"""Settings shared by the tests and the doctests. They must be made before JAX starts."""

import gc
import os

# The suite's time is nearly all compilation of tiny programs, which LLVM need not optimize.
os.environ["XLA_FLAGS"] = "--xla_backend_optimization_level=0 " + os.environ.get("XLA_FLAGS", "")

import hypothesis
import jax
import pytest

jax.config.update("jax_num_cpu_devices", 8)
jax.config.update("jax_traceback_in_locations_limit", 0)
# On an accelerator, the workers share its memory and the oracles need float32's whole precision.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
jax.config.update("jax_default_matmul_precision", "highest")

hypothesis.settings.register_profile(
    "jaxreg", derandomize=True, deadline=None, max_examples=10, database=None
)
hypothesis.settings.load_profile("jaxreg")

# Tracing makes many small objects, and JAX's caches keep most: looking for cycles seldom pays.
gc.set_threshold(200_000, 50, 100)


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run long trainings and clusters")


def pytest_collection_modifyitems(config, items):
    for item in items:
        if "slow" in item.keywords and not config.getoption("--slow"):
            item.add_marker(pytest.mark.skip(reason="needs --slow"))
