"""Feeds the mask source to the `dieharder` battery.

Needs the `dieharder` program (Debian: `apt install dieharder`). The whole battery reads about
250 GB for each stream. Arguments that this script does not know go to dieharder, in place of `-a`.
"""

import argparse
import contextlib
import itertools
import subprocess

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg._core import bits

CHUNK = 2**20
KEYS = 1024


@jax.jit
def one_key(chunk):
    """The words of one huge array, in order."""
    block, within = jnp.divmod(chunk, 2**32 // CHUNK)
    return bits.words_at(
        jax.random.key(0), within * CHUNK + jnp.arange(CHUNK, dtype="uint32"), block
    )


@jax.jit
def many_keys(chunk):
    """Position 0 under the keys 0, 1, ..., 1023, then position 1 under each, and so on."""
    keys = jax.vmap(jax.random.key)(jnp.arange(KEYS))
    index = chunk * (CHUNK // KEYS) + jnp.arange(CHUNK // KEYS, dtype="uint32")
    return jax.vmap(bits.words_at, (0, None), 1)(keys, index)


def main():
    streams = {"one-key": one_key, "many-keys": many_keys}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stream", choices=streams)
    arguments, tests = parser.parse_known_args()
    command = ["dieharder", "-g", "200", *(tests or ["-a"])]
    with (
        subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0, pipesize=2**20) as battery,
        contextlib.suppress(BrokenPipeError),
    ):
        for chunk in itertools.count():
            battery.stdin.write(np.asarray(streams[arguments.stream](np.uint32(chunk))).data)


if __name__ == "__main__":
    main()
