"""Runs that the release at commit ba46e42 wrote must open, predict and resume in every later version.

That commit made everything in `format1/`, including the values in `expected.json`. Never make them again.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from mtut.training import experts_of, load_run, train

FIXTURES = Path(__file__).with_name("format1")
EXPECTED = json.loads((FIXTURES / "expected.json").read_text())
FINISHED = ["classifier", "segmenter", "mixture", "segmenting-mixture"]


def assert_predicts_as_released(run, expected):
    segment = run.model.task.segment
    files = sorted((FIXTURES / ("parts" if segment else "classes")).glob("**/test/*.obj"))
    stride = 8 if segment else 1  # only every eighth face is stored
    np.testing.assert_allclose(run.logits(files)[::stride], expected["logits"], atol=1e-3)
    for result, released in zip(run.predict(files), expected["predictions"], strict=True):
        assert {key: result[key] for key in released} == pytest.approx(released, abs=1e-3)
    if "experts" in expected:
        for expert, logits in zip(experts_of(run), expected["experts"], strict=True):
            np.testing.assert_allclose(expert.logits(files)[::stride], logits, atol=1e-3)


@pytest.mark.parametrize("name", FINISHED)
def test_a_released_run_predicts_as_it_did(name):
    assert_predicts_as_released(load_run(FIXTURES / name), EXPECTED[name])


@pytest.mark.parametrize("name", FINISHED)
def test_a_released_run_loses_nothing_when_it_is_saved_again(name, tmp_path):
    load_run(FIXTURES / name).save(tmp_path)
    for file in (FIXTURES / name).iterdir():
        read = json.loads if file.suffix == ".json" else bytes
        assert read((tmp_path / file.name).read_bytes()) == read(file.read_bytes()), file.name


@pytest.mark.parametrize(
    ("name", "model", "options"),
    [
        ("unfinished", "hmc", {"width": 8}),
        ("unfinished-mixture", "mme", {"experts": [FIXTURES / "classifier"] * 2, "width": 8, "hidden": 8}),
    ],
)
def test_a_released_checkpoint_resumes_to_the_result_of_an_unbroken_run(name, model, options, tmp_path, epochs_run):
    folder = shutil.copytree(FIXTURES / name, tmp_path / name)
    run = train(model, FIXTURES / "classes", folder, preset="smoke", device="cpu", epochs=4, **options)
    assert epochs_run == [3, 4]
    assert [epoch["loss"] for epoch in run.history] == pytest.approx(EXPECTED[name]["losses"], abs=1e-4)
    assert_predicts_as_released(load_run(folder), EXPECTED[name])
