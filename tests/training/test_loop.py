import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
import trimesh
from torch_geometric.data import Data
from torch_geometric.nn import global_mean_pool

from mtut import MtutError
from mtut.datasets import load_dataset
from mtut.mesh import shapes
from mtut.model import Model
from mtut.training import load_run, train


def test_training_beats_chance_by_far_on_unseen_toy_shapes(toy):
    assert train("hmc", toy, preset="laptop", epochs=15).metrics["accuracy"] > 0.8


def test_seeds_differ(folder):
    assert train("hmc", folder, seed=0).history[0]["loss"] != train("hmc", folder, seed=1).history[0]["loss"]


def test_validation_is_cut_from_training_and_recorded(toy):
    run, data = train("hmc", toy, validation=0.25, epochs=3), toy.with_validation(0.25, seed=0)
    split = run.record.split
    assert (len(split.train), len(split.test)) == (54, 24)
    assert set(split.validation) == {e.mesh.digest for e in toy.train} - set(split.train)
    right = [run.predict(example)["label"] == example.label for example in data.validation]
    assert 0 < sum(right) < 18  # partly trained, so a score of the wrong meshes would differ
    assert run.history[-1]["validation"] == pytest.approx(sum(right) / 18)
    assert run.evaluate(toy) == run.metrics


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"epochs": 0}, "epochs must be above 0"),
        ({"depth": 2}, "unknown setting 'depth'"),
        ({"preset": "huge"}, "unknown preset"),
        ({"seed": -1}, "seed"),
        ({"validation": 1.5}, "between 0 and 1"),
        ({"device": "cuda:99"}, "not available"),
        ({"rate": 1e30}, "loss became"),
    ],
)
def test_bad_options(folder, options, cause):
    with pytest.raises(MtutError, match=cause):
        train("hmc", folder, **options)


class Radii(Model):
    def __init__(self, task, width=16):
        super().__init__(task)
        self.points, self.head = torch.nn.Linear(1, width), torch.nn.Linear(width, task.classes)

    def prepare(self, mesh):
        return Data(pos=torch.tensor(mesh.vertices, dtype=torch.float32))

    def forward(self, batch):
        return self.head(global_mean_pool(self.points(batch.pos.norm(dim=1, keepdim=True)).relu(), batch.batch))


def test_a_readers_own_model_trains_saves_and_loads(folder, tmp_path):
    run = train(Radii, folder, tmp_path / "run", width=8)
    with pytest.raises(MtutError, match="model=Radii"):
        load_run(tmp_path / "run")
    files = list(folder.glob("*/0.obj"))
    torch.testing.assert_close(load_run(tmp_path / "run", Radii).logits(files), run.logits(files))


def test_a_model_that_only_classifies_names_those_that_segment():
    with pytest.raises(MtutError, match="Radii only classifies; to segment, choose from hmc, ngd"):
        train(Radii, "toy-parts")


def test_validation_leaves_out_training_meshes(folder):
    data = load_dataset(folder)
    assert "validation" not in train("hmc", replace(data, validation=data.train)).history[-1]


def test_numpy_numbers_and_disabled_gradients(folder, tmp_path):
    with torch.no_grad():
        train("hmc", folder, tmp_path / "run", seed=np.int64(1), width=np.int64(8), faces=90)
    assert load_run(tmp_path / "run").model.task.faces == 90


def test_open_patches_in_mixed_sizes_and_formats_train(tmp_path):
    rng = np.random.default_rng(0)
    for label, sign in [("bowl", 1), ("saddle", -1)]:
        (tmp_path / label).mkdir()
        (tmp_path / label / ".DS_Store").write_bytes(b"\0\0\0\1Bud1")
        (tmp_path / label / "Thumbs.db").write_bytes(b"\0")
        for level, suffix in zip([2, 3, 4, 2, 3] * 2, ["obj", "off", "ply", "stl", "glb"] * 2, strict=True):
            ball = shapes.icosphere(level)
            x, y, _ = ball.vertices.T
            points = np.c_[x, y, rng.uniform(0.6, 1) * (x * x + sign * y * y)] * 10 ** rng.uniform(-2, 2)
            patch = trimesh.Trimesh(points, ball.faces[ball.centres[:, 2] > 0.4])
            patch.export(tmp_path / label / f"{rng.integers(10**6)}.{suffix}")
    assert train("hmc", tmp_path, epochs=30, copies=1).metrics["correct"] == 4


def test_one_mesh_under_two_labels_is_reported(folder, capsys):
    shutil.copy(folder / "ball/0.obj", folder / "ring/stray.obj")
    train("hmc", folder, epochs=1)
    assert re.search(r"the same mesh has two labels.*0.obj and .*stray.obj", capsys.readouterr().err)
