import os

import numpy as np
import pytest
import torch

from mtut.datasets import Example, load_dataset
from mtut.datasets.toy import creature
from mtut.hmc import HMC
from mtut.mesh import Mesh, normalise, shapes, write_obj
from mtut.mesh.remesh import interpolation
from mtut.model import Task
from mtut.training import MODELS, collate, load_run, prepare, recipe_for
from mtut.training.diagnose import task_of
from mtut.training.preprocess import working_mesh


def test_the_cache_follows_the_mesh_the_settings_and_the_code(folder, tmp_path, monkeypatch, lumpy):
    monkeypatch.setenv("MTUT_DATA", str(tmp_path / "data"))
    calls, original = [], HMC.prepare
    monkeypatch.setattr(HMC, "prepare", lambda self, mesh: calls.append(len(mesh.faces)) or original(self, mesh))

    def prepared(**settings):
        calls.clear()
        data = load_dataset(folder)
        result = prepare(HMC(Task(2), **settings), data.train + data.test)
        return result, sum(faces in (80, 100) for faces in calls)

    (fresh, made), (cached, made_again) = prepared(), prepared(width=5)
    assert (made, made_again) == (10, 0)
    torch.testing.assert_close(cached[3].to_dict(), fresh[3].to_dict(), atol=0, rtol=0)
    next((tmp_path / "data").rglob("*.zst")).write_bytes(b"half")
    write_obj(folder / "ball/0.obj", lumpy(99))
    assert prepared()[1] in (1, 2)  # the damaged entry may be the edited file's old one
    assert prepared(scaled=False)[1] == 10
    monkeypatch.setattr("mtut.mesh.features.LOG_RANGE", (0.9, 1.1))
    assert prepared()[1] == 10


def test_workers_prepare_what_one_process_would(toy, monkeypatch):
    model, meshes = HMC(Task(2, segment=True, faces=200)), [example.mesh for example in toy.train[:8]]
    alone = prepare(model, meshes)
    monkeypatch.setattr("mtut.training.preprocess.MIN_PARALLEL_SECONDS", 0)
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "2")
    torch.testing.assert_close([data.to_dict() for data in prepare(model, meshes)], [data.to_dict() for data in alone])


TET, BALL = shapes.tetrahedron(), shapes.icosphere(1)


APART = Mesh([*BALL.vertices, *BALL.vertices + 3], [*BALL.faces, *BALL.faces + 42])


@pytest.mark.parametrize("name", MODELS)
def test_any_size_and_separate_pieces_need_no_settings(name):
    segment = not MODELS[name].classifies
    model = MODELS[name](Task(3, segment=segment, faces=500), **recipe_for(name, "laptop", segment).settings).eval()
    meshes = [TET, shapes.torus(25, 10), shapes.icosphere(5), APART]
    assert [len(mesh.faces) for mesh in meshes[:3]] == [4, 500, 20_480]
    assert model(collate(model, prepare(model, meshes))).isfinite().all()


def test_the_cache_notices_an_edited_file(tmp_path, lumpy):
    run, path, seen = load_run("hmc-toy"), tmp_path / "a.obj", []
    for mesh in (lumpy(0), lumpy(1, shapes.torus())):
        write_obj(path, mesh)
        os.utime(path, (0, 0))
        seen.append(run.logits([Example(path, "a")]))
        torch.testing.assert_close(seen[-1], run.logits([mesh]))
    assert not torch.allclose(*seen, atol=0.01)


@pytest.mark.parametrize("copy", [0, 1])
def test_labels_survive_the_trip_to_the_working_mesh_and_back(copy):
    mesh, parts = creature("quadruped", faces=4000)
    working, on_source, to_source = working_mesh(mesh, Task(4, segment=True, faces=1000), copy)
    assert len(working.faces) == pytest.approx(1000, rel=0.16)
    names, labels = np.unique(parts, return_inverse=True)
    back = interpolation(working.moved(on_source), normalise(mesh, turn=True).centres) @ np.eye(4)[labels[to_source]]
    assert np.average(names[back.argmax(axis=1)] == parts, weights=mesh.areas) > 0.97


def test_soup_is_recognised(folder):
    assert not task_of(load_dataset(folder), (100, 1000)).watertight
    for path in folder.glob("*/*.obj"):
        corners = np.random.default_rng(list(path.read_bytes()[:40])).normal(size=(90, 3))
        write_obj(path, Mesh(corners, np.arange(90).reshape(-1, 3)))
    task = task_of(data := load_dataset(folder), (500, 1000))
    assert (task.watertight, task.faces) == (True, 500)
    assert (working_mesh(data.train[0].mesh, task)[0].edge_degrees % 2 == 0).all()
