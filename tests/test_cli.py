import csv
import json
import subprocess
import sys

import numpy as np
import pytest

from mtut import MtutError
from mtut.cli import main
from mtut.training import MODELS, descriptors, load_run, train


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


def test_faces_and_set_change_the_recipe(mtut, folder, tmp_path):
    words = "--faces 60 --epochs 1 --set width=8 --set residual=False --set activation=tanh --set clip=None"
    status, out, err = mtut("train", "hmc", "--data", folder, "--out", tmp_path / "run", *words.split())
    record = json.loads((tmp_path / "run/run.json").read_text())
    assert (status, record["task"]["faces"], record["recipe"]["clip"]) == (0, 60, None)
    assert record["recipe"]["settings"].items() >= {"width": 8, "residual": False, "activation": "tanh"}.items()
    assert "width 8, 1 epochs, 60 faces a mesh" in err and "balanced accuracy" in out and "linear model" in out


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--set width", "NAME=VALUE"),
        ("--set width=wide", "width must be a value such as"),
        ("--set epochs=1.5", "epochs must be"),
        ("--set depth=3", "unknown setting"),
        ("--set seed=3", "not part of the recipe"),
        ("--set faces=many", "faces must be"),
        ("--faces 0", "faces must be"),
    ],
)
def test_bad_settings(mtut, tmp_path, words, cause):
    status, _, err = mtut("train", "hmc", "--data", "toy", "--out", tmp_path / "run", *words.split())
    assert status == 1 and cause in err


def test_a_message_spells_an_option_as_its_user_would(mtut, toy_run):
    assert "pass --overwrite" in mtut("train", "hmc", "--data", "toy", "--out", toy_run)[2]
    with pytest.raises(MtutError, match="pass overwrite=True"):
        train("hmc", "toy", toy_run)


@pytest.mark.parametrize("name", ["hmc-toy", "ngd-toy-parts", "meshformer-coseg-vases", "mme-coseg-vases"])
def test_embed(mtut, folder, tmp_path, name):
    assert mtut("embed", name, folder / "ball", folder / "ring/0.obj", "--out", out := tmp_path / "x.csv")[0] == 0
    _, *rows = csv.reader(out.read_text("utf-8-sig").splitlines())
    vectors = np.array([row[1:] for row in rows], float)
    assert [row[0] for row in rows] == list(map(str, [*sorted(folder.glob("ball/*")), folder / "ring/0.obj"]))
    assert vectors[-1] == pytest.approx(descriptors(load_run(name), [folder / "ring/0.obj"])[0], abs=1e-4)
    assert "--overwrite" in mtut("embed", name, folder, "--out", out)[2]


def test_cache_shows_and_clears_only_its_own(mtut, folder, tmp_path, monkeypatch):
    monkeypatch.setenv("MTUT_DATA", str(tmp_path))
    train("hmc", folder, epochs=1, preset="smoke")
    (tmp_path / "cache/notes").mkdir()
    assert "in 10 entries" in mtut("cache")[1] and "deleted" in mtut("cache", "--clear")[1]
    assert [path.name for path in (tmp_path / "cache").iterdir()] == ["notes"]
