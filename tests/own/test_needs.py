"""Cases on which users of other mesh-learning tools got stuck."""

import os
import signal
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
import trimesh

from mtut.datasets import Example, load_dataset
from mtut.mesh import Mesh, info, shapes, write_obj
from mtut.model import Task
from mtut.ngd import NGDTransformer
from mtut.training import MODELS, collate, load_run, prepare, recipe_for, train

TET, BALL = shapes.tetrahedron(), shapes.icosphere(1)
APART = Mesh([*BALL.vertices, *BALL.vertices + 3], [*BALL.faces, *BALL.faces + 42])


@pytest.mark.parametrize("name", MODELS)
def test_any_size_and_separate_pieces_need_no_settings(name):
    segment = not MODELS[name].classifies
    model = MODELS[name](Task(3, segment=segment, faces=500), **recipe_for(name, "laptop", segment).settings).eval()
    meshes = [TET, shapes.torus(25, 10), shapes.icosphere(5), APART]
    assert [len(mesh.faces) for mesh in meshes[:3]] == [4, 500, 20_480]
    assert model(collate(model, prepare(model, meshes))).isfinite().all()


@pytest.mark.parametrize("mesh", [TET, APART, Mesh([*TET.vertices, [5, 5, 5]], TET.faces)])
@pytest.mark.parametrize("encoding", ["laplacian", "ngd"])
def test_more_eigenvectors_and_navigators_than_vertices(mesh, encoding):
    model = NGDTransformer(Task(2), encoding=encoding, navigators=256).eval()
    batch = collate(model, prepare(model, [mesh]))
    assert batch.eigenvectors.shape[1] == 16 and model(batch).isfinite().all()


def test_a_cube_as_loose_triangles_or_as_quads(tmp_path):
    cube = trimesh.creation.box()
    cube.export(tmp_path / "cube.stl")
    quads = ["1 2 4 3", "5 7 8 6", "1 5 6 2", "3 4 8 7", "1 3 7 5", "2 6 8 4"]
    lines = [f"v {x} {y} {z}" for x, y, z in cube.vertices] + ["vt 0 0", "vn 0 0 1"]
    lines += ["f " + " ".join(f"{int(n) - 9}/-1/-1" for n in quad.split()) for quad in quads]
    (tmp_path / "cube.obj").write_text("\n".join(lines))
    for name, stored in [("cube.stl", (36, 12)), ("cube.obj", (8, 6))]:
        facts = info(tmp_path / name)
        assert (facts["file_vertices"], facts["file_faces"]) == stored
        assert [facts[key] for key in ("vertices", "faces", "components", "area")] == [8, 12, 1, 6]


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


def test_class_names_hold_when_folders_are_reordered_or_missing(toy, tmp_path):
    for example in toy.test[:3:-1]:  # in reverse, and without the first class
        (tmp_path / example.label).mkdir(exist_ok=True)
        write_obj(tmp_path / example.label / example.path.name, example.mesh)
    assert load_dataset(tmp_path).classes == toy.classes[1:]
    run = load_run("hmc-toy")
    assert run.evaluate(tmp_path)["accuracy"] == run.evaluate(replace(toy, test=toy.test[4:]))["accuracy"] > 0.9


def test_scores_name_their_walks_repeat_and_vary_only_with_the_seed(toy):
    run = train("meshwalker", toy)
    one, many = (run.resampled(walks).evaluate(toy) for walks in (1, 32))
    assert (one["walks"], many["walks"], many["split"], run.metrics["walks"]) == (1, 32, "test", 16)
    assert run.evaluate(toy) == run.metrics

    def spread(walks):
        return torch.stack([run.resampled(walks, seed).logits(toy.test).softmax(1) for seed in range(5)]).std(0).mean()

    assert 0 < spread(32) < spread(1) / 3  # the error of a mean falls as the root of the count


def test_the_cache_notices_an_edited_file(tmp_path, lumpy):
    run, path, seen = load_run("hmc-toy"), tmp_path / "a.obj", []
    for mesh in (lumpy(0), lumpy(1, shapes.torus())):
        write_obj(path, mesh)
        os.utime(path, (0, 0))
        seen.append(run.logits([Example(path, "a")]))
        torch.testing.assert_close(seen[-1], run.logits([mesh]))
    assert not torch.allclose(*seen, atol=0.01)


WRITER = """
import os, pathlib, signal, sys
from mtut import storage
write = pathlib.Path.write_bytes
def half(path, content):
    write(path, content[: len(content) // 2])
    os.kill(os.getpid(), signal.SIGKILL)
if sys.argv[2] == "die":
    pathlib.Path.write_bytes = half
for _ in range(300):
    storage.write_bytes(pathlib.Path(sys.argv[1]), sys.argv[2].encode() * 100_000)
"""


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")
def test_a_cache_entry_is_whole_while_two_processes_write_it_and_a_third_is_killed(tmp_path):
    entry = tmp_path / "entry"
    entry.write_bytes(b"a" * 100_000)
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, entry, word]) for word in ("a", "b", "die")]
    while True:
        done = all(writer.poll() is not None for writer in writers)
        assert entry.read_bytes() in (b"a" * 100_000, b"b" * 100_000)
        if done:
            break
    assert [writer.returncode for writer in writers] == [0, 0, -signal.SIGKILL]
