from dataclasses import replace

import pytest

from mtut import config
from mtut.reproduce import runner
from mtut.reproduce.experiments import EXPERIMENTS
from mtut.reproduce.fingerprint import Fingerprints
from mtut.reproduce.rows import Experiment, Row
from mtut.reproduce.tables import summary


def test_reproduce_resumes_stores_and_notices_a_changed_recipe(tmp_path, monkeypatch):
    row = Row("tiny", "hmc", "toy", {"epochs": 1}, published=50.0, seeds=(0, 1))
    monkeypatch.setitem(EXPERIMENTS, "tiny", Experiment("A tiny run", [row], disturbed=True))
    monkeypatch.setattr(config, "checkout_data", lambda: tmp_path)
    assert "not run" in summary("tiny", marks=Fingerprints("smoke"))

    seeds, train = [], runner.train

    def train_or_stop(*args, seed, **options):
        seeds.append(seed)
        if len(seeds) == 2:
            raise KeyboardInterrupt
        return train(*args, seed=seed, **options)

    monkeypatch.setattr(runner, "train", train_or_stop)
    with pytest.raises(KeyboardInterrupt):
        runner.reproduce("tiny")
    (result,) = runner.reproduce("tiny")["rows"]
    assert seeds == [0, 1, 1]
    assert result["accuracy"] == sum(run["correct"] for run in result["runs"]) / 48
    assert [path.name for path in (tmp_path / "results").iterdir()] == ["tiny.smoke.json"]
    assert "STALE" not in summary("tiny", marks=Fingerprints("smoke"))
    monkeypatch.setitem(EXPERIMENTS, "tiny", Experiment("A tiny run", [replace(row, changes={"epochs": 2})]))
    assert "STALE" in summary("tiny", marks=Fingerprints("smoke"))
    for _ in range(2):  # the second time, nothing is stale
        runner.reproduce("tiny", stale=True)
    assert seeds[3:] == [0, 1] and "STALE" not in summary("tiny", marks=Fingerprints("smoke"))
