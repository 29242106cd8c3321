from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from mtut import config
from mtut.mesh import shapes
from mtut.training import load_run, reproduce
from mtut.training.experiments import EXPERIMENTS
from mtut.training.rows import Experiment, Row
from mtut.training.runs import SHIPPED
from mtut.training.tables import summary


def test_reproduce_resumes_stores_and_notices_a_changed_recipe(tmp_path, monkeypatch):
    row = Row("tiny", "hmc", "toy", {"epochs": 1}, published=50.0, seeds=(0, 1))
    monkeypatch.setitem(EXPERIMENTS, "tiny", Experiment("A tiny run", [row], disturbed=True))
    monkeypatch.setattr(config, "checkout_data", lambda: tmp_path)
    assert "not run" in summary("tiny")

    seeds, train = [], reproduce.train

    def train_or_stop(*args, seed, **options):
        seeds.append(seed)
        if len(seeds) == 2:
            raise KeyboardInterrupt
        return train(*args, seed=seed, **options)

    monkeypatch.setattr(reproduce, "train", train_or_stop)
    with pytest.raises(KeyboardInterrupt):
        reproduce.reproduce("tiny")
    (result,) = reproduce.reproduce("tiny")["rows"]
    assert seeds == [0, 1, 1]
    assert result["accuracy"] == sum(run["correct"] for run in result["runs"]) / 48
    assert [path.name for path in (tmp_path / "results").iterdir()] == ["tiny.smoke.json"]
    assert "STALE" not in summary("tiny")
    monkeypatch.setitem(EXPERIMENTS, "tiny", Experiment("A tiny run", [replace(row, changes={"epochs": 2})]))
    assert "STALE" in summary("tiny")


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_the_docs_hold_the_stored_figures(name):
    def words(text):
        return " ".join(word for word in text.split() if word != "STALE" and word.strip("-"))

    page = Path(__file__).parents[2] / "docs/results.md"
    assert words(summary(name, "laptop")) in words(page.read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", sorted(path.name for path in SHIPPED.iterdir()))
def test_shipped_weights_score_what_they_say(real, name):
    run = load_run(name)
    accuracy = run.evaluate(real(run.record["data"]))["accuracy"]
    assert accuracy == pytest.approx(run.metrics["accuracy"], abs=0.007)
    assert accuracy >= (0.95 if run.model.task.segment else 0.98)


def test_shipped_weights_hold_on_subdivided_and_disturbed_meshes(real):
    run, examples, rng = load_run("hmc-shrec11"), real("shrec11").test[::2], np.random.default_rng(0)
    guesses = run.logits([reproduce.disturbed(shapes.subdivide(e.mesh), rng) for e in examples]).argmax(dim=1)
    assert np.mean([run.classes[guess] == e.label for guess, e in zip(guesses, examples, strict=True)]) >= 0.95
