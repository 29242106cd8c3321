"""Predicting on files as users have them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import trimesh

from mtut import MtutError
from mtut.datasets import load_dataset
from mtut.datasets.toy import creature
from mtut.mesh import Mesh, random_rotation, read, shapes, write_obj
from mtut.mesh.io import files
from mtut.mesh.remesh import closest, remesh
from mtut.training import inputs, load_run
from mtut.training.familiar import RINGS, SLOPES, signature


@pytest.fixture(scope="module")
def classifier():
    return load_run("hmc-toy")


@pytest.fixture(scope="module")
def segmenter():
    return load_run("ngd-toy-parts")


def saved(path, mesh):
    trimesh.Trimesh(mesh.vertices, mesh.faces, process=False).export(path)
    return path


@pytest.mark.parametrize("suffix", ["obj", "off", "ply", "stl", "glb"])
def test_a_fine_inside_out_copy_in_any_format_and_units_keeps_its_label(classifier, toy, tmp_path, suffix):
    rng, examples = np.random.default_rng(0), toy.test[::4]
    copies = []
    for at, example in enumerate(examples):
        fine = shapes.subdivide(shapes.subdivide(example.mesh))
        faces = np.where(rng.random((len(fine.faces), 1)) < 0.8, fine.faces[:, ::-1], fine.faces)
        copies.append(saved(tmp_path / f"{at}.{suffix}", Mesh(fine.vertices @ random_rotation(rng) * 250 + 900, faces)))
    results = classifier.predict(copies)
    assert [(r["label"], r["unfamiliar"]) for r in results] == [(e.label, False) for e in examples]


def test_a_dense_scan_is_thinned_without_losing_its_shape_or_topology():
    ring = shapes.torus(600, 100)
    holed = Mesh(ring.vertices, ring.faces[np.linalg.norm(ring.centres - ring.centres[0], axis=1) > 0.1])
    coarse = remesh(holed, 1000)
    assert len(np.unique(coarse.faces)) - len(coarse.edges) + len(coarse.faces) == -1  # a torus with one hole
    assert coarse.edge_degrees.max() == 2 and abs(len(coarse.faces) - 1000) < 5
    assert np.linalg.norm(closest(coarse, holed.centres[::50])[1] - holed.centres[::50], axis=1).max() < 0.05


def test_the_signature_of_a_sphere():
    # Archimedes: a share pi d^2 of a sphere of unit area lies within d, and there the slope is d over the diameter.
    shares = np.exp(signature(shapes.icosphere(3))).reshape(-1, SLOPES) - 1e-3
    np.testing.assert_allclose(shares.sum(axis=1).cumsum(), np.pi * np.square(RINGS), atol=0.006)
    assert shares[:3, 1:].sum() < 1e-3 and shares[-1, 0] < 1e-3


def test_strange_shapes_get_no_confidence_and_new_creatures_do(classifier, segmenter):
    ball = shapes.icosphere(2)
    strange = [ball, shapes.tetrahedron(), shapes.torus(), ball.moved(ball.vertices * [1, 1, 0.02])]
    assert [(r["unfamiliar"], r["confidence"]) for r in classifier.predict(strange)] == [(True, 0)] * 4
    assert all(result["unfamiliar"] for result in segmenter.predict(strange))
    new = [creature(kind, seed)[0] for kind in classifier.classes for seed in (100, 101)]
    assert sum(result["unfamiliar"] for result in classifier.predict(new)) <= 1


def test_a_run_without_shapes_opens_and_cannot_tell(toy_run, toy, tmp_path):
    shutil.copytree(toy_run, tmp_path / "run")
    (tmp_path / "run/shapes.safetensors").unlink()
    with pytest.raises(MtutError, match="shapes.safetensors is missing"):
        load_run(tmp_path / "run")
    record = json.loads((tmp_path / "run/run.json").read_text())
    (tmp_path / "run/run.json").write_text(json.dumps({key: record[key] for key in record if key != "shapes"}))
    result = load_run(tmp_path / "run").predict(toy.test[0])
    assert (result["unfamiliar"], result["label"]) == (None, load_run(toy_run).predict(toy.test[0])["label"])


def test_bad_files_among_many_cost_only_their_own_results(classifier, toy, tmp_path):
    bad = {
        "empty.obj": ("", "empty"),
        "cut.off": ("OFF\n3 1 0\n0 0 0\n1 0", "cut off"),
        "page.ply": ("<html>", "not a PLY"),
        "cloud.obj": ("v 0 0 0\nv 1 0 0\n", "point cloud"),
        "nan.obj": ("v 0 0 nan\nv 1 0 0\nv 0 1 0\nf 1 2 3", "NaN"),
        "index.obj": ("v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 4", "out of range"),
    }
    for name, (text, _) in bad.items():
        (tmp_path / name).write_text(text)
    *failed, good = classifier.predict([*(tmp_path / name for name in bad), toy.test[0].path])
    assert good["label"] == toy.test[0].label
    for result, (name, (_, cause)) in zip(failed, bad.items(), strict=True):
        assert name in result["error"] and cause in result["error"] and "\n" not in result["error"]


@pytest.mark.parametrize("suffix", ["obj", "off", "ply", "stl"])
def test_too_many_faces_are_refused_before_parsing(classifier, tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(inputs, "MAX_FACES", 79)
    monkeypatch.setitem(files.READERS, f".{suffix}", lambda _: pytest.fail("parsed"))
    with pytest.raises(MtutError, match="80 faces is over the limit of 79"):
        classifier.predict(saved(tmp_path / f"a.{suffix}", shapes.icosphere(1)))


def test_out_writes_three_files_that_agree_and_can_be_trained_on(segmenter, tmp_path):
    mesh, truth = creature("bird", 100)
    write_obj(source := tmp_path / "bird.obj", mesh)
    with source.open("a") as file:
        file.write("f 1 1 2\nf 1 2 3 4\n")  # a collapsed face and a polygon each get one label too
    before, result = source.read_bytes(), segmenter.predict(source, out=tmp_path / "out")
    ply, text, picture = map(Path, result["written"])
    names = np.array(result["parts"])[result["labels"]]
    assert len(names) == 502 == len(read(ply).stand_in)
    assert (names[:500] == truth).mean() > 0.85
    assert text.read_text().splitlines() == names.tolist()
    assert picture.read_bytes().startswith(b"\x89PNG") and source.read_bytes() == before
    for labels in ("files", "colours"):
        faces = load_dataset(tmp_path / "out", labels=labels).train[0].truth.faces
        assert len(set(zip(faces, names, strict=True))) == len(set(names)) == len(set(faces))


def test_out_replaces_nothing_unasked_and_no_input_ever(classifier, toy, tmp_path):
    for name in ("a.obj", "a.stl", "a_predicted.ply"):
        saved(tmp_path / name, toy.test[0].mesh)
    sources, before = sorted(tmp_path.iterdir()), (tmp_path / "a_predicted.ply").read_bytes()
    written = [file for r in classifier.predict(sources, tmp_path, overwrite=True) for file in r["written"]]
    assert len(set(written)) == 9 and (tmp_path / "a_predicted.ply").read_bytes() == before
    Path(written[1]).write_text("corrected by hand")
    assert all("--overwrite" in result["error"] for result in classifier.predict(sources, tmp_path))
    assert Path(written[1]).read_text() == "corrected by hand"


def test_shrec11_subdivided_twice_rotated_and_saved_as_stl(real, tmp_path):
    rng, examples = np.random.default_rng(0), real("shrec11").test
    for at, example in enumerate(examples):
        fine = shapes.subdivide(shapes.subdivide(example.mesh))
        saved(tmp_path / f"{at:03}.stl", fine.moved(fine.vertices @ random_rotation(rng)))
    each = zip(load_run("hmc-shrec11").predict([tmp_path]), examples, strict=True)
    assert np.mean([result["label"] == e.label and not result["unfamiliar"] for result, e in each]) >= 0.95
