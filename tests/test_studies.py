"""The parts on which the studies' figures rest, and the whole command at a tiny size."""

import csv
import itertools

import numpy as np
import pytest
from scipy import stats

import jaxreg
from benchmarks.studies import __main__ as command
from benchmarks.studies import networks, report, search, studies, techniques, training


def task(cache, name="Signals", shift=0):
    """Signals whose class is the place of a bump."""
    random, labels = np.random.default_rng(0), np.int32(np.arange(100) % 10)
    clean = 3 * (np.arange(40) // 4 == labels[:, None])[..., None] + shift
    data = {
        split: (np.float32(random.normal(clean)), labels)
        for split in ("train", "validation", "test")
    }
    return search.Task(name, networks.MLP((16,)), data, (2, 4, 8), cache)


def test_a_folder_without_the_data_is_refused(tmp_path, capsys):
    with pytest.raises(SystemExit):
        command.main(["--data", str(tmp_path), "--cache", str(tmp_path)])
    assert "four files" in capsys.readouterr().err


def test_the_search_climbs_to_the_top_and_never_sees_the_test_set(tmp_path, monkeypatch):
    def train(network, data, seed, learning_rate, epochs, dropout):
        assert "test" not in data
        assert seed not in search.FRESH_SEEDS
        merit = dropout + epochs - abs(np.log(learning_rate / 0.1))
        return {"validation curve": [(0, merit)]}

    monkeypatch.setattr(training, "fingerprint", lambda *_: "")
    monkeypatch.setattr(training, "train", train)
    best = task(tmp_path).search([{"dropout": 0.1}, {"dropout": 0.3}])
    assert best == {"learning_rate": 0.1, "epochs": 8, "dropout": 0.3}


@pytest.mark.slow
def test_the_cache_follows_the_settings_the_data_and_the_library(tmp_path, monkeypatch):
    def runs(task, seed=1, **changes):
        task.run({"learning_rate": 0.01, "epochs": 1, "l2": 0.1} | changes, seed)
        return len([*tmp_path.iterdir()])

    same, other = task(tmp_path), task(tmp_path, shift=1)
    counts = [runs(same), runs(same), runs(same, 2), runs(same, l2=0.2), runs(other)]
    assert counts == [1, 1, 2, 3, 4]
    monkeypatch.setitem(techniques.PENALTIES, "l2", jaxreg.l1)
    training.fingerprint.cache_clear()
    training.update.clear_cache()
    assert runs(same) == 5
    training.fingerprint.cache_clear()
    training.update.clear_cache()


def test_a_recorded_curve_is_stopped_as_a_live_one_would_be():
    losses = np.array([5.0, 3, 4, 2, 6, 7, 1])
    assert [tuple(map(int, studies.replay(losses, n))) for n in (1, 2, 3)] == [
        (1, 3),
        (3, 6),
        (6, 7),
    ]


def test_scores_match_a_case_worked_out_by_arithmetic():
    probabilities = np.array([[0.9, 0.1], [0.9, 0.1], [0.3, 0.7], [0.3, 0.7]])
    scores = training.score(np.log(probabilities), np.array([0, 1, 1, 1]))
    assert scores == pytest.approx((-np.log(0.9 * 0.1 * 0.7 * 0.7) / 4, 0.75))


def test_a_gain_has_the_interval_of_a_paired_t_test():
    arm, plain = np.random.default_rng(0).uniform(size=(2, len(search.FRESH_SEEDS)))
    mean, margin = report.gain({"accuracy": arm}, {"accuracy": plain})
    expected = stats.ttest_rel(100 * arm, 100 * plain).confidence_interval()
    np.testing.assert_allclose([mean - margin, mean + margin], expected, atol=0.02)


@pytest.mark.slow
def test_the_command_fills_the_page(tmp_path, monkeypatch):
    (tmp_path / "images").mkdir()
    page = "<!-- recipes --><!-- /recipes -->\n<!-- stopping --><!-- /stopping -->"
    (tmp_path / "evidence.md").write_text(page)
    names = itertools.chain(*studies.STUDIES.values())
    tasks = {name: task(tmp_path, name) for name in names}
    monkeypatch.setattr(command, "DOCS", tmp_path)
    monkeypatch.setattr(studies, "tasks", lambda *_: tasks)
    for name in studies.RECIPES:
        monkeypatch.setitem(studies.RECIPES, name, {"dropout": 0.1})
    for name in studies.TECHNIQUES:
        monkeypatch.setitem(studies.TECHNIQUES, name, [("Dropout", "dropout", (0.1,))])
        monkeypatch.setitem(studies.EVALUATIONS_PER_EPOCH, name, 1)
    command.main(["--data", "", "--cache", str(tmp_path)])

    rows = list(csv.DictReader((tmp_path / "evidence.csv").read_text().splitlines()))
    assert {int(row["seed"]) for row in rows} == {*search.FRESH_SEEDS}
    assert min(float(row["accuracy"]) for row in rows if row["study"] == "recipes") > 0.8
    page = (tmp_path / "evidence.md").read_text("utf-8")
    assert (page.count("| Regularized |"), page.count(" patience ")) == (3, 12)
    assert "nan" not in page
    assert (tmp_path / "images" / "evidence.png").stat().st_size
