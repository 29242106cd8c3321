import csv
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.stats import binomtest

from mtut import MtutError
from mtut.datasets import Example, load_dataset
from mtut.mesh import Mesh, write_obj
from mtut.model import Task
from mtut.plot.mistakes import _base_area
from mtut.tasks import CLASSIFICATION
from mtut.training import cross_validate, train
from mtut.training.report import FILES, Baselines, Outcome, describe, interval, summarise


def table(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def test_a_rare_class_does_not_hide_behind_the_mean(toy):
    pairs = [(0, 0)] * 17 + [(0, 2)] + [(1, 0)] * 3 + [(1, 1)]
    classes, outcomes = ["common", "rare", "absent"], []
    for example, (true, guess) in zip(toy.train, pairs, strict=False):
        arrays = np.array([true]), np.ones(1), np.array([guess])
        outcomes.append(Outcome(replace(example, label=classes[true]), *arrays, 1, {"accuracy": true == guess}, {}))
    metrics = summarise(outcomes, classes, CLASSIFICATION)
    assert (metrics["accuracy"], metrics["balanced_accuracy"]) == pytest.approx((18 / 22, (17 / 18 + 1 / 4) / 2))
    assert metrics["by_class"]["rare"] == {"meshes": 4, "recall": 0.25, "precision": 1, "iou": 0.25}
    assert metrics["by_class"]["absent"] == {"meshes": 0, "recall": None, "precision": 0, "iou": 0}
    assert "rare: found 1 of 4" in describe(metrics | {"split": "test", "data": "x", "left_out": 0})


@pytest.mark.parametrize("right", [0, 120, 190, 200])
def test_the_interval_is_wilsons_for_independent_meshes(right):
    wilson = binomtest(right, 200).proportion_ci(method="wilson")
    assert interval(1.0 * (np.arange(200) < right), np.arange(200)) == pytest.approx(list(wilson), abs=2e-3)


def test_more_scans_of_the_same_subjects_do_not_narrow_the_interval():
    right, subjects = np.r_[np.ones(7), np.zeros(3)], np.arange(10)
    assert interval(right.repeat(9), subjects.repeat(9)) == pytest.approx(interval(right, subjects))
    assert interval(np.ones(5), np.zeros(5, int)) == [0, 1]


def test_the_interval_covers_the_mean_of_scores_by_area():
    rng = np.random.default_rng(0)
    bounds = np.array([interval(rng.beta(18, 2, 15), np.arange(15)) for _ in range(400)])
    assert 0.92 < np.mean((bounds[:, 0] < 0.9) & (bounds[:, 1] > 0.9)) < 0.99


def test_the_linear_model_sees_size_and_the_majority_does_not(tmp_path, lumpy):
    examples = []
    for seed in range(24):
        mesh, large = lumpy(seed), seed % 3 == 0
        write_obj(tmp_path / f"{seed}.obj", mesh.moved(mesh.vertices * (2 if large else 1)))
        examples.append(Example(tmp_path / f"{seed}.obj", "large" if large else "small"))
    classes = ["absent", "large", "small"]
    baselines = Baselines(examples[:18], classes, Task(3))
    scores = [baselines.score(example, *CLASSIFICATION.truth(example, classes)) for example in examples[18:]]
    assert [score["linear"] for score in scores] == [1] * 6
    assert [score["majority"] for score in scores] == [0, 1, 1, 0, 1, 1]


def test_measures_of_any_mesh_are_finite(imperfect, tmp_path):
    write_obj(tmp_path / "a.obj", imperfect)
    example = Example(tmp_path / "a.obj", "a")
    assert np.isfinite(CLASSIFICATION.measures(example, False)).all() and _base_area(example.mesh, "y") >= 0


def test_a_cone_stands_on_its_base():
    cone = Mesh([[1, 0, 0], [0, 1, 0], [-1, 0, 0], [0, -1, 0], [0, 0, 2]], [[0, 1, 4], [2, 3, 4], [0, 2, 1]])
    assert _base_area(cone, "z") > 0 == _base_area(cone, "y")


def test_folds_report_every_file_once(folder, tmp_path, pictures):
    (folder / "ring").rename(folder / "=$ring$")
    scores = cross_validate("hmc", folder, tmp_path / "out", folds=2, epochs=1, preset="smoke")
    rows = table(tmp_path / "out/report/meshes.csv")
    assert sorted(Path(row["file"]) for row in rows) == sorted(folder.glob("*/*.obj"))
    assert {row["label"] for row in rows} == {"'=$ring$", "ball"}
    assert np.mean([row["label"] == row["predicted"] for row in rows]) == pytest.approx(scores["accuracy"])
    for row in rows:
        record = json.loads((tmp_path / f"out/fold-{row['fold']}/run.json").read_text())
        assert Example(Path(row["file"]), "").digest in record["split"]["test"]
    counts = [[float(cell) for cell in [*row.values()][1:]] for row in table(tmp_path / "out/report/confusion.csv")]
    assert np.sum(counts, axis=1).tolist() == [5, 5] and np.trace(counts) == scores["correct"]


def test_a_segmenters_report(tmp_path, pictures):
    segmenter = train("ngd", "toy-parts", epochs=15, copies=0, votes=0)
    metrics = segmenter.evaluate("toy-parts", out=tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == sorted(FILES)
    parts = table(tmp_path / "classes.csv")
    by_area = sum(float(part["meshes"]) * float(part["recall"]) for part in parts) / metrics["meshes"]
    assert by_area == pytest.approx(metrics["accuracy"])
    assert metrics["baselines"]["majority"] < metrics["baselines"]["linear"] < metrics["accuracy"]
    assert np.asarray(Image.open(tmp_path / "worst.png")).std() > 10
    with pytest.raises(MtutError, match="overwrite=True"):
        segmenter.evaluate("toy-parts", out=tmp_path)


def test_training_replaces_no_report_of_the_users(folder, tmp_path):
    (tmp_path / "run/report").mkdir(parents=True)
    (tmp_path / "run/report/meshes.csv").write_text("mine")
    with pytest.raises(MtutError, match="already holds report"):
        train("hmc", load_dataset(folder), tmp_path / "run", epochs=1)
