import json

import pytest

from mtut import MtutError
from mtut.training import cross_validate, crossval, load_run, train


def test_cross_validation_tests_every_mesh_once_and_resumes(folder, tmp_path, monkeypatch, epochs_run):
    calls = []

    def train_or_stop(*args, **options):
        calls.append(args[2].name)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return train(*args, **options)

    monkeypatch.setattr(crossval, "train", train_or_stop)
    with pytest.raises(KeyboardInterrupt):
        cross_validate("hmc", folder, tmp_path / "cv", folds=3, epochs=25)
    scores = cross_validate("hmc", folder, tmp_path / "cv", folds=3, epochs=25)
    assert len(epochs_run) == 3 * 25  # the first fold is not trained again
    splits = [load_run(tmp_path / f"cv/fold-{n}").record["split"] for n in (1, 2, 3)]
    assert len({digest for split in splits for digest in split["test"]}) == scores["meshes"] == 10
    assert not any(set(split["train"]) & set(split["test"]) for split in splits)
    assert scores["accuracy"] == pytest.approx(sum(fold["correct"] for fold in scores["folds"]) / 10)
    assert scores["accuracy"] >= 0.9
    assert json.loads((tmp_path / "cv/metrics.json").read_text()) == scores
    with pytest.raises(MtutError, match="from 2 to its 10"):
        cross_validate("hmc", folder, folds=11)


def test_old_folds_stay_until_the_new_ones_are_complete_and_then_none_is_left(folder, tmp_path, monkeypatch):
    out = tmp_path / "cv"
    cross_validate("hmc", folder, out, folds=3, epochs=1)
    (out / "fold-3/notes.txt").write_text("mine")
    before = {file: file.read_bytes() for file in out.rglob("*.*")}

    def stop_at_the_second(model, data, place, **options):
        if place.name == "fold-2":
            raise KeyboardInterrupt
        return train(model, data, place, **options)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(crossval, "train", stop_at_the_second)
        cross_validate("hmc", folder, out, folds=2, epochs=2, overwrite=True)
    assert {file: file.read_bytes() for file in before} == before
    scores = cross_validate("hmc", folder, out, folds=2, epochs=2, overwrite=True)
    assert [load_run(out / f"fold-{number}").metrics for number in (1, 2)] == scores["folds"]
    assert sorted(path.name for path in out.iterdir()) == ["fold-1", "fold-2", "fold-3", "metrics.json", "report"]
    assert [path.name for path in (out / "fold-3").iterdir()] == ["notes.txt"]
    with pytest.raises(MtutError, match="holds folds"):
        train("hmc", folder, out, overwrite=True)


def test_a_single_run_that_finishes_meanwhile_keeps_its_metrics(folder, classifier, tmp_path, monkeypatch):
    monkeypatch.setattr(crossval, "train", lambda *a, **k: classifier.save(tmp_path / "cv") or train(*a, **k))
    with pytest.raises(MtutError, match="holds a single run"):
        cross_validate("hmc", folder, tmp_path / "cv", folds=2, epochs=1)
    assert load_run(tmp_path / "cv").metrics == classifier.metrics
