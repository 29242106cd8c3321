import json
import subprocess
import sys

import pytest

from mtut.cli import main
from mtut.training import MODELS


@pytest.fixture
def mtut(monkeypatch, capsys):
    """Runs the command, and gives its exit status, output and errors."""

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["mtut", *map(str, words)])
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        return (1, out, stop.value.code) if isinstance(stop.value.code, str) else (stop.value.code, out, err)

    return run


def test_train_evaluate_predict(mtut, folder, tmp_path):
    run = tmp_path / "run"
    assert mtut("train", "hmc", "--data", folder, "--out", run, "--epochs", 40, "--seed", 2)[0] == 0
    metrics = json.loads(mtut("evaluate", run, "--data", folder, "--json")[1])
    assert metrics == json.loads((run / "metrics.json").read_text())
    assert (metrics["accuracy"], metrics["meshes"]) == (1, 2)

    files = [folder / "ring/0.obj", tmp_path / "missing.obj", folder / "ball/0.obj"]
    status, out, err = mtut("predict", run, *files, "--json")
    assert status == 1
    assert "missing.obj: No such file" in err
    assert [(r["file"], r["label"]) for r in json.loads(out)] == [(str(files[0]), "ring"), (str(files[2]), "ball")]
    assert all(0.5 < result["confidence"] <= 1 for result in json.loads(out))


def test_info_and_fetch(mtut, folder):
    facts = json.loads(mtut("info", folder / "ball/0.obj", "--json")[1])
    assert (facts["vertices"], facts["faces"], facts["components"]) == (42, 80, 1)
    assert mtut("fetch", "toy")[1].strip().endswith("toy")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("info nowhere.obj", "nowhere.obj: No such file"),
        ("fetch shrec", "unknown data set"),
        ("train cnn --data toy --out x", "unknown model"),
        ("train hmc --data nowhere --out x", "no such folder"),
        ("evaluate nowhere --data toy", "not a run"),
        ("reproduce nothing", "unknown result"),
    ],
)
def test_errors_are_one_line(mtut, words, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, out, err = mtut(*words.split())
    assert (status, out, list(tmp_path.iterdir())) == (1, "", [])
    assert cause in err
    assert "\n" not in err


def test_help_and_mesh_files_need_no_torch():
    code = "import sys, mtut.cli; assert 'numpy' not in sys.modules; "
    code += "import mtut.datasets; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_retrieve_lists_neighbours_or_scores_the_test_split(mtut, toy_run, toy):
    query = toy.test[0].path
    found = json.loads(mtut("retrieve", toy_run, query, "--data", "toy", "--top", 5, "--json")[1])
    assert [list(result) for result in found] == [["file", "label", "similarity"]] * 5
    assert str(query) not in [result["file"] for result in found]
    assert mtut("retrieve", toy_run, "--data", "toy")[1].endswith("on 24 test meshes of toy\n")


def test_experts_are_names_or_runs(mtut, folder, tmp_path):
    mtut("train", "meshwalker", "--data", folder, "--out", tmp_path / "walker")
    listed = ["meshcnn", tmp_path / "walker"]
    assert mtut("train", "mme", "--experts", *listed, "--data", folder, "--out", tmp_path / "run")[0] == 0
    record = json.loads((tmp_path / "run/run.json").read_text())
    assert [expert["model"] for expert in record["experts"]] == ["meshcnn", "meshwalker"]
    assert mtut("predict", tmp_path / "run", folder / "ring/0.obj")[0] == 0


def test_the_help_names_every_model(mtut):
    help_text = mtut("train", "--help")[1]
    assert [name for name in [*MODELS, "mme"] if name not in help_text] == []
