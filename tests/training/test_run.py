import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
import trimesh

from mtut import MtutError
from mtut.datasets import load_dataset
from mtut.mesh import Mesh, random_rotation, shapes, write_obj
from mtut.mesh.io import files
from mtut.training import load_run, preprocess, train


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
    monkeypatch.setattr(preprocess, "MAX_FACES", 79)
    monkeypatch.setitem(files.READERS, f".{suffix}", lambda _: pytest.fail("parsed"))
    with pytest.raises(MtutError, match="80 faces is over the limit of 79"):
        classifier.predict(saved(tmp_path / f"a.{suffix}", shapes.icosphere(1)))


def test_shrec11_subdivided_twice_rotated_and_saved_as_stl(real, tmp_path):
    rng, examples = np.random.default_rng(0), real("shrec11").test
    for at, example in enumerate(examples):
        fine = shapes.subdivide(shapes.subdivide(example.mesh))
        saved(tmp_path / f"{at:03}.stl", fine.moved(fine.vertices @ random_rotation(rng)))
    each = zip(load_run("hmc-shrec11").predict([tmp_path]), examples, strict=True)
    assert np.mean([result["label"] == e.label and not result["unfamiliar"] for result, e in each]) >= 0.95


def test_evaluation_never_scores_a_training_mesh(folder, tmp_path, lumpy):
    run = train("hmc", folder, seed=3)
    for number in range(10):  # more files draw another split, which takes in training meshes
        write_obj(folder / "ball" / f"new{number}.obj", lumpy(100 + number))
    assert run.evaluate(folder)["meshes"] == 12
    shutil.copytree(folder, tmp_path / "leaky" / "test")
    assert run.evaluate(tmp_path / "leaky").items() >= {"meshes": 12, "left_out": 8}.items()


def test_classes_are_matched_by_name(folder):
    run = train("hmc", folder, epochs=40)
    shutil.rmtree(folder / "ball")
    assert run.evaluate(folder)["accuracy"] == 1
    (folder / "ring").rename(folder / "hoop")
    with pytest.raises(MtutError, match="not trained on these classes: hoop"):
        run.evaluate(folder)
    with pytest.raises(MtutError, match="at least two classes"):
        train("hmc", folder)


@pytest.mark.parametrize(
    ("file", "change", "cause"),
    [
        ("weights.safetensors", lambda content: content[:-1] + b"x", "damaged"),
        ("run.json", lambda content: content[:50], "damaged"),
        ("run.json", lambda content: json.dumps(json.loads(content) | {"format": 99}).encode(), "format 99"),
    ],
)
def test_a_damaged_or_newer_run_is_refused(toy_run, tmp_path, file, change, cause):
    shutil.copytree(toy_run, tmp_path / "run")
    (tmp_path / "run" / file).write_bytes(change((toy_run / file).read_bytes()))
    with pytest.raises(MtutError, match=cause):
        load_run(tmp_path / "run")


def test_a_mesh_over_the_limit_is_refused(toy_run, toy, monkeypatch):
    monkeypatch.setattr("mtut.training.preprocess.MAX_FACES", 499)
    with pytest.raises(MtutError, match="500 faces is over the limit of 499"):
        load_run(toy_run).predict(toy.test[0].path)


def test_a_folder_with_a_data_sets_name_is_scored_whole(folder, tmp_path, lumpy):
    run = train("hmc", folder)
    for number, place in enumerate(["train", "train", "train", "val"]):
        (tmp_path / "human/ball" / place).mkdir(parents=True, exist_ok=True)
        write_obj(tmp_path / "human/ball" / place / f"{number}.obj", lumpy(50 + number))
    assert run.evaluate(tmp_path / "human")["meshes"] == 4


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
