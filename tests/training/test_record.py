import json
from dataclasses import replace

import pytest

from mtut.training import Record, load_run, train
from mtut.training.record import Split, Start


@pytest.fixture(scope="module")
def record(toy_run):
    return load_run(toy_run).record


def test_a_record_is_its_json(record, toy_run):
    text = (toy_run / "run.json").read_text()
    assert list(record.to_dict().items()) == list(json.loads(text).items())
    assert Record.from_json(json.dumps(record.to_dict())) == record
    assert record["recipe"]["settings"]["width"] == record.recipe.settings["width"] == 16
    assert "experts" not in record


def test_only_the_set_up_decides_whether_two_runs_are_the_same(record):
    assert record.differences(replace(record, history=[], weights=None, shapes="other", mtut="9")) == []
    others = {
        "seed": 1,
        "recipe": replace(record.recipe, rate=1.0),
        "task": replace(record.task, aligned=True),
        "split": Split(record.split.train[1:], [], record.split.test),
        "targets": "other labels",
        "start": Start("toy", 0, "other weights"),
    }
    for name, value in others.items():
        other = replace(record, **{name: value})
        assert record.differences(other) == other.differences(record) == [name]


def test_reuse_returns_the_same_run_and_no_other(folder, tmp_path, epochs_run):
    first = train("hmc", folder, tmp_path / "run", epochs=2, reuse=True)
    assert train("hmc", folder, tmp_path / "run", epochs=2, reuse=True).digest == first.digest
    assert epochs_run == [1, 2]
    assert train("hmc", folder, tmp_path / "run", epochs=2, rate=0.1, reuse=True, overwrite=True).digest != first.digest
