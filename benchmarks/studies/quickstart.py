"""Gives the quickstart's two arms the studies' search, and prints their `SETTINGS`."""

import argparse
import functools
from pathlib import Path

import jax

from benchmarks.studies.search import RATES, SEARCH_SEED, climb
from examples import quickstart

LENGTHS = 100, 300, 1000, 3000


def search(data, regularized):
    data = {split: data[split] for split in ("train", "validation")}

    @functools.cache
    def merit(learning_rate, steps):
        key = jax.random.key(SEARCH_SEED)
        scores, _ = quickstart.train(key, data, regularized, learning_rate, steps)
        loss, accuracy = scores["validation"]
        print(f"{learning_rate=}, {steps=}: validation {accuracy:.2%}, {loss:.3f}", flush=True)
        return accuracy, -loss

    start = {"learning_rate": 0.03, "steps": 1000}
    return climb(start, lambda arm: merit(**arm), learning_rate=RATES, steps=LENGTHS)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, metavar="DIR", help="a folder with Fashion-MNIST")
    data = quickstart.load(parser.parse_args().data, quickstart.TRAIN_SIZE)
    print({name: search(data, name != "plain") for name in ("plain", "regularized")})
