import json
import shutil

import numpy as np
import pytest

from mtut import MtutError
from mtut.datasets.toy import creature
from mtut.mesh import shapes
from mtut.mesh.remesh import remesh
from mtut.training import load_run, train
from mtut.training.novelty import DISTANCE_BINS, SLOPE_BINS, signature


def test_the_signature_of_a_sphere():
    # Archimedes: a share pi d^2 of a sphere of unit area lies within d, and there the slope is d over the diameter.
    shares = np.exp(signature(shapes.icosphere(3))).reshape(-1, SLOPE_BINS) - 1e-3
    np.testing.assert_allclose(shares.sum(axis=1).cumsum(), np.pi * np.square(DISTANCE_BINS), atol=0.006)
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


def test_too_few_meshes_cannot_tell(folder):
    assert train("hmc", folder, epochs=1).predict(shapes.tetrahedron())["unfamiliar"] is None


def test_remeshed_and_finer_test_meshes_are_familiar(real):
    run, rng, test = load_run("hmc-shrec11"), np.random.default_rng(0), real("shrec11").test
    meshes = [remesh(example.mesh, faces, rng) for example in test for faces in (500, 1500)]
    assert np.mean([result["unfamiliar"] for result in run.predict(meshes)]) <= 0.01


def test_bodies_cropped_at_the_knees_are_flagged_and_whole_ones_are_not(real):
    run, data = load_run("ngd-human"), real("human")
    shin = data.classes.index("lower leg")
    flagged = 0
    for example in data.test:
        parts = example.truth.faces[example.mesh.origin]
        result = run.predict(example.mesh.submesh(parts < shin))
        flagged += result["unfamiliar"]
    assert flagged == len(data.test) and sum(result["unfamiliar"] for result in run.predict(data.test)) <= 1


def test_holes_alone_do_not_make_a_body_unfamiliar(real):
    run, rng = load_run("ngd-human"), np.random.default_rng(0)
    meshes = [example.mesh for example in real("human").train[::48]]
    holed = [mesh.submesh(rng.permutation(len(mesh.faces)) >= 8) for mesh in meshes]
    assert not any(result["unfamiliar"] for result in run.predict(holed))
