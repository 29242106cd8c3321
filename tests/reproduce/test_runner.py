from dataclasses import replace

import numpy as np
import pytest

from mtut import config
from mtut.reproduce import runner
from mtut.reproduce.experiments import EXPERIMENTS, Experiment, Row
from mtut.reproduce.fingerprint import Fingerprints
from mtut.reproduce.tables import summary


def test_reproduce_resumes_stores_and_notices_a_changed_recipe(tmp_path, monkeypatch):
    row = Row("tiny", "hmc", "toy", {"epochs": 1}, seeds=(0, 1))
    monkeypatch.setitem(EXPERIMENTS, "tiny", Experiment("A tiny run", [row], disturbed=True))
    monkeypatch.setattr(config, "checkout_data", lambda: tmp_path)
    assert "not run" in summary("tiny", fingerprints=Fingerprints("smoke"))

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
    assert "STALE" not in summary("tiny", fingerprints=Fingerprints("smoke"))
    monkeypatch.setitem(EXPERIMENTS, "tiny", Experiment("A tiny run", [replace(row, changes={"epochs": 2})]))
    assert "STALE" in summary("tiny", fingerprints=Fingerprints("smoke"))
    for _ in range(2):  # the second time, nothing is stale
        runner.reproduce("tiny", stale=True)
    assert seeds[3:] == [0, 1] and "STALE" not in summary("tiny", fingerprints=Fingerprints("smoke"))


def test_a_mixture_row_reuses_its_experts_and_stores_their_comparison(folder, tmp_path, monkeypatch, epochs_run):
    monkeypatch.setenv("MTUT_DATA", str(tmp_path))
    monkeypatch.setattr(config, "checkout_data", lambda: tmp_path)
    shared = {"seeds": (0, 1), "validation": 0.5}
    experts = [Row(model, model, folder.name, {"epochs": 3}, **shared) for model in ("hmc", "meshwalker")]
    mixture = Row("both", "mme", folder.name, {"epochs": 1, "balance": 0.25}, experts=tuple(experts), **shared)
    monkeypatch.setitem(EXPERIMENTS, "experts", Experiment("Each alone", experts))
    monkeypatch.setitem(EXPERIMENTS, "mixed", Experiment("Together", [mixture], routing=True))
    by_expert = [row["runs"] for row in runner.reproduce("experts")["rows"]]
    epochs_run.clear()
    (row,) = runner.reproduce("mixed")["rows"]

    assert epochs_run == [1] * 6  # for each seed, the mixture and two controls, but no expert
    for seed, run in enumerate(row["runs"]):
        assert (run["seed"], run["split"], run["lambda_by_tenth"][0]) == (seed, "validation", "0.25 0.00")
        assert sum(run["chosen"]) == run["meshes"] == 4
        alone = [runs[seed]["accuracy"] for runs in by_expert]
        counts = sum(np.array(text.split(), int) for text in run["by_class"].values())
        assert counts[:4].tolist() == [*run["chosen"], *(4 * score for score in alone)]
        scores = {method: metrics["accuracy"]["score"] for method, metrics in run["comparison"].items()}
        assert [scores["1: hmc"], scores["2: meshwalker"]] == alone
        assert scores["mixture"] == run["accuracy"]
        assert scores["oracle"] >= max(alone) and "2: meshwalker, trained on alone" in scores
    table = summary("mixed", fingerprints=Fingerprints("smoke"))
    assert "soft average" in table and "STALE" not in table
