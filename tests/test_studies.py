"""The studies' command in quick mode, and the parts on which their figures rest."""

import gzip
import re
import struct

import jax
import numpy as np
import pytest

from benchmarks.studies import __main__ as command
from benchmarks.studies import networks, search, training

TABLE = re.compile(r"<!-- ([\w-]+) -->\n(.*?)<!-- /\1 -->", re.DOTALL)


def write_idx(path, array):
    header = struct.pack(f">{1 + array.ndim}I", 0x800 + array.ndim, *array.shape)
    path.write_bytes(gzip.compress(header + array.astype(np.uint8).tobytes()))


@pytest.fixture
def fashion(tmp_path):
    """Files in Fashion-MNIST's format, in which the class is the height of a bright band."""
    for name, count in (("train", 2100), ("t10k", 100)):
        labels = np.arange(count) % 10
        bands = np.arange(28) // 3 == labels[:, None]
        write_idx(
            tmp_path / f"{name}-images-idx3-ubyte.gz", np.repeat(255 * bands[..., None], 28, 2)
        )
        write_idx(tmp_path / f"{name}-labels-idx1-ubyte.gz", labels)
    return tmp_path


@pytest.mark.slow
def test_quick_mode_fills_every_table_and_resumes(fashion, tmp_path, monkeypatch):
    cache, published = tmp_path / "cache", command.PAGE.read_text("utf-8")
    arguments = ["--quick", "--data", str(fashion), "--cache", str(cache)]
    command.main(arguments)
    page = (cache / "evidence.md").read_text("utf-8")
    tables = dict(TABLE.findall(page))
    assert tables.keys() == dict(TABLE.findall(published)).keys()
    assert all("±" in table and "nan" not in table for table in tables.values())
    assert float(re.search(r"([\d.]+) ±", tables["ladder"])[1]) > 50  # Chance is 10.
    assert command.PAGE.read_text("utf-8") == published

    runs = []
    monkeypatch.setattr(search, "train", lambda *run: runs.append(run) or training.train(*run))
    next(cache.glob("*.json")).unlink()
    command.main(arguments)
    assert len(runs) == 1
    assert (cache / "evidence.md").read_text("utf-8") == page


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["lstm"], "no study 'lstm'"), (["ladder"], "--data is None"), (["--data", "."], "four")],
)
def test_bad_arguments_are_refused_before_any_run(arguments, message, capsys):
    with pytest.raises(SystemExit):
        command.main(arguments)
    assert message in capsys.readouterr().err


def test_choices_follow_validation_and_the_cache_follows_the_settings(tmp_path, monkeypatch):
    def train(network, data, steps, batch_size, knobs, seed):
        merit = knobs["a"] + knobs["b"] - 3 * knobs["a"] * knobs["b"] + knobs["c"]
        merit -= abs(np.log10(knobs["learning_rate"] / 0.1))
        return {
            split: {"accuracy": sign * merit, "loss": 0, "calibration": 0}
            for split, sign in (("validation", 1), ("test", -1))
        }

    def experiment(steps=10, value=0):
        data = {"train": (np.full(3, value), np.zeros(3))}
        return search.Experiment(networks.MLP(4), data, steps, 2, ("a", "b", "c"), tmp_path)

    monkeypatch.setattr(search, "train", train)
    plain = experiment().climb({"learning_rate": 0.01})
    assert plain == {"learning_rate": 0.1}
    singles = [plain | change for change in ({"a": 1}, {"b": 2}, {"c": 0.5})]
    assert experiment().combine(plain, singles) == plain | {"b": 2, "c": 0.5}

    before = len([*tmp_path.iterdir()])
    for other in (experiment(), experiment(steps=20), experiment(value=1)):
        other.run(plain, 0)
    assert len([*tmp_path.iterdir()]) == before + 2


def test_scores_match_a_case_worked_out_by_arithmetic():
    probabilities = np.array([[0.9, 0.1], [0.9, 0.1], [0.3, 0.7], [0.3, 0.7]])
    scores = training.score(np.log(probabilities), np.array([0, 1, 1, 1]))
    loss = -np.log(0.9 * 0.1 * 0.7 * 0.7) / 4
    # One bin is 0.4 too sure, and the other 0.3 too unsure.
    assert scores == pytest.approx({"accuracy": 0.75, "loss": loss, "calibration": 0.35})


def test_the_matmul_of_patches_is_a_convolution():
    random = np.random.default_rng(0)
    x, kernel = (np.float32(random.normal(size=shape)) for shape in ((2, 7, 6, 3), (3, 3, 3, 4)))
    params = {"Dense_0": {"kernel": kernel.reshape(-1, 4), "bias": np.zeros(4, "float32")}}
    expected = jax.lax.conv_general_dilated(
        x, kernel, (2, 2), [(1, 1)] * 2, dimension_numbers=("NHWC", "HWIO", "NHWC")
    )
    actual = jax.jit(networks.Conv(4, 3, 2).apply)({"params": params}, x)
    np.testing.assert_allclose(actual, expected, atol=1e-4)
