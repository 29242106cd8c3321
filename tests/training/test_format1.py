"""Runs that the release at commit ba46e42 wrote must open, predict and resume in every later version.

That commit made everything in `format1/`, including the values in `expected.json`. Never make them again.
"""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from mtut import MtutError
from mtut.datasets import load_dataset
from mtut.mesh import Mesh, load, shapes, write_obj
from mtut.training import cross_validate, experts_of, load_run, train

FIXTURES = Path(__file__).with_name("format1")
EXPECTED = json.loads((FIXTURES / "expected.json").read_text())
FINISHED = ["classifier", "segmenter", "mixture", "segmenting-mixture"]


def assert_predicts_as_released(run, expected, keys=None):
    segment = run.model.task.segment
    files = sorted((FIXTURES / ("parts" if segment else "classes")).glob("**/test/*.obj"))
    stride = 8 if segment else 1  # only every eighth face is stored
    np.testing.assert_allclose(run.logits(files)[::stride], expected["logits"], atol=1e-3)
    for result, released in zip(run.predict(files), expected["predictions"], strict=True):
        for key in keys or released:
            assert result[key] == pytest.approx(released[key], abs=1e-3)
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
        if file.name != "run.json":
            assert (tmp_path / file.name).read_bytes() == file.read_bytes(), file.name
    old, new = (json.loads((folder / "run.json").read_text()) for folder in (FIXTURES / name, tmp_path))
    assert new["task"].items() >= old["task"].items()
    for before, after in zip([old, *old.get("experts", ())], [new, *new.get("experts", ())], strict=True):
        assert after["recipe"].pop("settings").items() >= before["recipe"].pop("settings").items()
        assert after.pop("recipe").items() >= before.pop("recipe").items()
    assert new == old | {"format": 2, "task": new["task"]}
    assert_predicts_as_released(load_run(tmp_path), EXPECTED[name])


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
    assert_predicts_as_released(load_run(folder), EXPECTED[name], keys=["label"])  # its check for novelty is new


def test_a_released_checkpoint_survives_a_second_interrupt_and_another_way_of_splitting(tmp_path, interrupted):
    folder, data = shutil.copytree(FIXTURES / "unfinished", tmp_path / "run"), load_dataset(FIXTURES / "classes")
    redrawn = replace(data, train=data.train[1:] + data.test[:1], test=data.train[:1] + data.test[1:], drawn=True)
    interrupted("hmc", redrawn, folder, width=8, epochs=4)
    run = train("hmc", redrawn, folder, width=8, epochs=4)
    assert [epoch["loss"] for epoch in run.history] == pytest.approx(EXPECTED["unfinished"]["losses"], abs=1e-3)


def test_a_released_run_still_sees_open_sheets_turned_outwards(lumpy):
    run, cap = load_run(FIXTURES / "classifier"), lumpy().submesh(shapes.icosphere(1).centres[:, 2] > 0)
    outwards, inwards = run.logits([cap, Mesh(cap.vertices, cap.faces[:, ::-1])])
    torch.testing.assert_close(outwards, inwards)


def test_a_released_run_recognises_a_copy_of_a_training_mesh_in_its_data(tmp_path):
    data = shutil.copytree(FIXTURES / "classes", tmp_path / "classes")
    mesh = load(data / "ball/train/0.obj")
    write_obj(data / "ball/test/copy.obj", mesh.moved(mesh.vertices * 25.4))
    assert load_run(FIXTURES / "classifier").evaluate(data).items() >= {"meshes": 2, "left_out": 1}.items()


def test_released_folds_are_not_mixed_with_folds_that_are_drawn_differently(tmp_path):
    shutil.copytree(FIXTURES / "classifier", tmp_path / "fold-1")
    with pytest.raises(MtutError, match="drawn differently"):
        cross_validate("hmc", FIXTURES / "classes", tmp_path, folds=2)
