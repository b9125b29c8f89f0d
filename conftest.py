"""Settings shared by the tests and the doctests. They must be made before JAX starts."""

import gc
import math
import os

import hypothesis
import jax
import pytest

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
    parser.addoption(
        "--slow", action="store_true", help="also run trainings, clusters and the costly tests"
    )
    parser.addoption(
        "--one-device",
        action="store_true",
        help="compile as users do, optimized for one device, and skip what needs a mesh",
    )


def pytest_configure(config):
    if config.getoption("--one-device"):
        return
    jax.config.update("jax_num_cpu_devices", 8)
    # The suite's time is nearly all compilation of tiny programs, which need not be optimized.
    flags = "--xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes=true "
    if jax.__version_info__ < (0, 11):
        flags += "--xla_cpu_use_fusion_emitters=false "
    os.environ["XLA_FLAGS"] = flags + os.environ.get("XLA_FLAGS", "")


def pytest_collection_modifyitems(config, items):
    for item in items:
        if "slow" in item.keywords and not config.getoption("--slow"):
            item.add_marker(pytest.mark.skip(reason="needs --slow"))


@pytest.fixture(autouse=True)
def _skip_meshes_on_one_device(request, monkeypatch):
    def make_mesh(shape, *args, make=jax.make_mesh, **kwargs):
        if math.prod(shape) > 1:
            pytest.skip("needs several devices")
        return make(shape, *args, **kwargs)

    if request.config.getoption("--one-device"):
        monkeypatch.setattr(jax, "make_mesh", make_mesh)
