"""Reads compiled and exported programs."""

import contextlib
import re
from pathlib import Path

import jax
import jax.numpy as jnp
from jax.extend import core

import jaxreg

SOURCE, TESTS = str(Path(jaxreg.__file__).parent), str(Path(__file__).parent)
ARITHMETIC = re.compile(
    "add|sub|mul|div|.*sum|.*prod|.*pow|square|r?sqrt|exp.*|log.*|tanh|dot_general|conv_general.*"
)


def collectives(compiled):
    kinds = "all-reduce|all-gather|all-to-all|collective-permute|reduce-scatter"
    return re.findall(rf" ({kinds})(?:-start)?\(", compiled.as_text())


def wide_integers(exported):
    """The lines that compute with 64-bit integers. Attributes such as paddings are not values."""
    text = re.sub(r"\w+ = dense<[^>]*> : tensor<[^>]*>", "", exported.mlir_module())
    # JAX also writes out a plain loop for backends that lack an operation such as a cumulative sum.
    text = re.sub(r"func.func private @chlo\..*?\n  }", "", text, flags=re.DOTALL)
    return re.findall(r".*tensor<[\dx]*u?i64>.*", text)


def narrow_arithmetic(jaxpr, author=""):
    """Yields the primitive and the place of each operation that jaxreg does in bfloat16."""
    for equation in jaxpr.eqns:
        frames = getattr(equation.source_info.traceback, "frames", ())
        ours = [frame for frame in frames if frame.file_name.startswith((SOURCE, TESTS))]
        by_flax = ours and any("/flax/" in f.file_name for f in frames[: frames.index(ours[0])])
        place = "" if by_flax else f"{ours[0].file_name}:{ours[0].line_num}" if ours else author
        for inner in core.jaxprs_in_params(equation.params):
            yield from narrow_arithmetic(inner, place)
        narrow = any(getattr(v.aval, "dtype", None) == jnp.bfloat16 for v in equation.outvars)
        if narrow and place.startswith(SOURCE) and ARITHMETIC.fullmatch(equation.primitive.name):
            yield equation.primitive.name, place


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
