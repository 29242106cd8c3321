"""Nothing that a run has learned from is ever scored as new."""

import shutil

import numpy as np
import pytest
import trimesh

from mtut import MtutError
from mtut.datasets import Example, load_dataset
from mtut.datasets.dataset import clusters_of
from mtut.mesh import Mesh, random_rotation, shapes, write_obj
from mtut.training import cross_validate, load_run, train, train_mixture


def save(path, mesh, decimals=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    vertices = mesh.vertices if decimals is None else mesh.vertices.round(decimals)
    trimesh.Trimesh(vertices, mesh.faces, process=False).export(path)
    return path


@pytest.mark.parametrize(
    ("suffix", "scale", "offset", "decimals"),
    [("stl", 1, 0, None), ("stl", 1, 2000, None), ("obj", 50, 7, 2), ("off", 1, 0, 3), ("ply", 1000, 0, 0)],
)
def test_a_copy_is_recognised_and_another_mesh_is_not(toy, tmp_path, suffix, scale, offset, decimals):
    rng, copies = np.random.default_rng(0), []
    for number, example in enumerate(toy.test):
        mesh = example.mesh.moved(example.mesh.vertices @ random_rotation(rng) * scale + offset).renumbered(rng)
        copies.append(Example(save(tmp_path / f"{number}.{suffix}", mesh, decimals), ""))
    originals, copied = clusters_of(toy.test + copies).reshape(2, -1)
    assert (originals == copied).all() and len(set(originals)) == len(toy.test)


def test_boxes_with_whole_coordinates_are_not_rounded_copies(tmp_path):
    boxes = [trimesh.creation.box([100, 200, height]) for height in range(300, 320, 2)]
    assert len(set(clusters_of([Example(save(tmp_path / f"{n}.obj", box), "") for n, box in enumerate(boxes)]))) == 10


def test_cubes_that_differ_only_in_their_engraving_are_not_copies(real):
    cubes = real("cubes").test
    assert len(set(clusters_of(cubes))) == len(cubes)


@pytest.fixture
def with_copies(folder, tmp_path):
    """`folder` as a training split, beside a test split of its meshes as rounded STL."""
    shutil.copytree(folder, tmp_path / "set/train")
    for example in load_dataset(folder).examples:
        save(tmp_path / "set/test" / example.label / f"{example.path.stem}.stl", example.mesh, 3)
    return tmp_path / "set"


def test_copies_are_left_out_of_every_score_even_after_saving_and_fine_tuning(with_copies, tmp_path, lumpy, toy):
    assert train("hmc", with_copies, tmp_path / "run", epochs=1).metrics is None
    shutil.rmtree(with_copies / "train")
    with pytest.raises(MtutError, match="every test mesh is a training mesh, its copy"):
        load_run(tmp_path / "run").evaluate(with_copies)
    for number, label in enumerate(["ball", "ball", "ring", "ring"]):
        save(tmp_path / "more/train" / label / f"{number}.obj", lumpy(50 + number))
    write_obj(with_copies / "test/ball/new.obj", lumpy(99))
    tuned = train("hmc", tmp_path / "more", start=tmp_path / "run", epochs=1)
    for run in (load_run(tmp_path / "run"), tuned, train_mixture([tmp_path / "run"], tmp_path / "more", epochs=1)):
        assert run.evaluate(with_copies).items() >= {"meshes": 1, "left_out": 10}.items()


def test_an_expert_that_trained_on_copies_of_the_test_meshes_is_refused(folder, with_copies):
    expert = train("hmc", with_copies / "test", epochs=1, seed=1)
    with pytest.raises(MtutError, match="trained on . of the test meshes"):
        train_mixture([expert], folder)


def test_later_scans_of_a_training_subject_are_left_out(folder, tmp_path, lumpy):
    rows = [f"{label}/{n}.obj,{label},{label} {n}" for label in ("ball", "ring") for n in range(5)]
    (folder / "first.csv").write_text("\n".join(["file,label,subject", *rows]))
    train("hmc", folder / "first.csv", tmp_path / "run", epochs=1)
    for n in range(5):
        write_obj(folder / f"later{n}.obj", lumpy(50 + n))
    (folder / "later.csv").write_text(
        "\n".join(["file,label,patient_id", *(f"later{n}.obj,ball,Ball {n}" for n in range(5))])
    )
    assert load_run(tmp_path / "run").evaluate(folder / "later.csv").items() >= {"meshes": 1, "left_out": 4}.items()
    assert "ball 0" not in (tmp_path / "run/run.json").read_text()  # a shared run does not list its subjects


def test_a_fold_scores_the_same_meshes_from_a_path_and_from_a_data_set(folder, tmp_path):
    cross_validate("hmc", folder, tmp_path / "cv", folds=2, epochs=1)
    run = load_run(tmp_path / "cv/fold-1")
    assert run.evaluate(folder) == run.evaluate(load_dataset(folder, seed=5)) == run.metrics
    assert run.metrics["meshes"] == 5


def test_a_speck_does_not_hide_a_copy(toy, tmp_path):
    mesh, tet = toy.test[0].mesh, shapes.tetrahedron()
    dirty = Mesh([*mesh.vertices, *tet.vertices / 100 + 1], [*mesh.faces, *tet.faces + len(mesh.vertices)])
    assert len(set(clusters_of([toy.test[0], Example(save(tmp_path / "a.obj", dirty), "")]))) == 1


def test_similar_shapes_with_few_decimals_are_not_copies(tmp_path):
    ball, rng, examples = shapes.icosphere(2), np.random.default_rng(0), []
    for number in range(60):
        lumps = 1 + 0.05 * np.sin(ball.vertices @ rng.normal(0, 2, (3, 3)) + rng.normal(size=3))
        mesh = ball.moved(ball.vertices * lumps * [0.3, 0.2, 0.1])
        examples.append(Example(save(tmp_path / f"{number}.obj", mesh, decimals=3), ""))
    assert len(set(clusters_of(examples))) >= 58
