"""Compiles for an H100 with XLA's GPU compiler, which needs no GPU, and sizes the result."""

import functools
import math
from typing import NamedTuple

from jax.experimental import topologies

from benchmarks.accelerator import counter
from benchmarks.accelerator.row import Program

MIB = 2**20
# The 80 GB SXM card.
CARD = {
    "core_count": 132,
    "fpus_per_core": 128,
    "clock_rate_ghz": 1.98,
    "device_memory_size": 84_942_979_072,
    "memory_bandwidth": 3_352_320_000_000,
    "l2_cache_size": 50 * MIB,
    "shared_memory_per_core": 228 * 1024,
    "shared_memory_per_block": 48 * 1024,
    "shared_memory_per_block_optin": 227 * 1024,
    "registers_per_core_limit": 2**16,
    "registers_per_block_limit": 2**16,
    "threads_per_warp": 32,
    "threads_per_block_limit": 1024,
    "threads_per_core_limit": 2048,
    "block_dim_limit_x": 2**31 - 1,
    "block_dim_limit_y": 2**16 - 1,
    "block_dim_limit_z": 2**16 - 1,
    "cuda_compute_capability": {"major": 9, "feature_extension": "ACCELERATED_FEATURES"},
}
TARGET = {
    "platform_name": '"CUDA"',
    "device_description_str": '"NVIDIA H100 80GB HBM3"',
    "runtime_version": {"major": 13},
    "dnn_version_info": {"major": 9, "minor": 12},
    "gpu_device_info": CARD,
}


class Cost(NamedTuple):
    """What one run asks of one device. Sizes are in MiB."""

    kernels: int
    collectives: int
    traffic: float  # What the kernels read and write, with no credit for the cache.
    floor: float  # The arguments and the results.
    temporaries: float
    launched: tuple[counter.Kernel, ...] = ()

    def __repr__(self):
        return (
            f"{self.kernels} kernels, {self.collectives} collectives, traffic {self.traffic:.1f}, "
            f"floor {self.floor:.1f}, temporaries {self.temporaries:.1f}"
        )


def _text_proto(message):
    return " ".join(
        f"{field} {{ {_text_proto(value)} }}" if isinstance(value, dict) else f"{field}: {value}"
        for field, value in message.items()
    )


@functools.cache
def devices(count=1):
    """Cards in one host, for which JAX can compile but on which it cannot run."""
    return topologies.get_topology_desc(
        "h100", "cuda", target_config=_text_proto(TARGET), topology=f"1x1x{count}"
    ).devices


def measure(program, trips=None, cublas=False):
    """The `Cost` of a `Program`. `Row` explains the options."""
    lowered = program.lower(devices(math.prod(program.mesh.values())))
    compiled = lowered.compile({"xla_gpu_enable_triton_gemm": False} if cublas else None)
    launched = counter.kernels(compiled.as_text(), trips)
    memory = compiled.memory_analysis()
    return Cost(
        kernels=sum(kernel.launches for kernel in launched),
        collectives=sum(kernel.launches for kernel in launched if kernel.is_collective),
        traffic=sum(kernel.traffic for kernel in launched) / MIB,
        floor=(memory.argument_size_in_bytes + memory.output_size_in_bytes) / MIB,
        temporaries=memory.temp_size_in_bytes / MIB,
        launched=tuple(launched),
    )


def cost(function, *arguments, **options):
    """The `Cost` of a function on one card. The arguments are arrays or `jax.ShapeDtypeStruct`s."""
    return measure(Program(function, lambda: arguments), **options)
