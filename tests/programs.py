"""Reads compiled and exported programs."""

import contextlib
import re

import jax


def collectives(compiled):
    kinds = "all-reduce|all-gather|all-to-all|collective-permute|reduce-scatter"
    return re.findall(rf" ({kinds})(?:-start)?\(", compiled.as_text())


def wide_integers(exported):
    """The lines that compute with 64-bit integers. Attributes such as paddings are not values."""
    text = re.sub(r"\w+ = dense<[^>]*> : tensor<[^>]*>", "", exported.mlir_module())
    # JAX also writes out a plain loop for backends that lack an operation such as a cumulative sum.
    text = re.sub(r"func.func private @chlo\..*?\n  }", "", text, flags=re.DOTALL)
    return re.findall(r".*tensor<[\dx]*u?i64>.*", text)


@contextlib.contextmanager
def compilations():
    """Yields a list that gains an entry for each program that XLA compiles."""
    compiled = []

    def listen(event, seconds, **details):
        if event.endswith("backend_compile_duration"):
            compiled.append(details)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield compiled
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
