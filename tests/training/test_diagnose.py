"""Pairs of labels that differ only in something that preprocessing could erase. Each set is built to show one."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from mtut.datasets import load_dataset
from mtut.datasets.toy import creature
from mtut.mesh import Mesh, random_rotation, repair, shapes, write_obj
from mtut.mesh.remesh import remesh
from mtut.training import MODELS, load_run, train
from mtut.training.diagnose import task_of

CLASSIFIERS = [name for name, model in MODELS.items() if model.classifies]
SEGMENTERS = [name for name, model in MODELS.items() if model.segments]


def dent(second, rng):
    """A round patch whose normals point up, with its middle pushed up or down."""
    ball = shapes.icosphere(2)
    cap = ball.submesh(ball.centres[:, 2] > 0.2)
    x, y, _ = (cap.vertices + rng.normal(0, 0.01, cap.vertices.shape)).T
    height = rng.uniform(0.3, 0.7) * np.exp(-3 * (x**2 + y**2))
    return cap.moved(np.c_[x * rng.uniform(1, 1.5), y, -height if second else height])


def cavities(second, rng, radius=0.1):
    """A lump, solid or with 20 voids."""
    outer, void = shapes.icosphere(1), shapes.icosphere()
    vertices, faces = outer.vertices + rng.normal(0, 0.03, (42, 3)), outer.faces
    for centre in 0.55 * void.centres if second else ():
        faces = np.r_[faces, void.faces[:, ::-1] + len(vertices)]
        vertices = np.r_[vertices, centre + radius * void.vertices @ random_rotation(rng)]
    return Mesh(vertices * rng.uniform(0.8, 1.2, 3), faces)


def pores(second, rng):
    """Voids that together have under 1% of the area."""
    return cavities(second, rng, radius=0.015)


def mirror(second, rng):
    """Three lobes of different lengths along the axes, which no rotation turns into their mirror image."""
    ball = shapes.icosphere(2)
    lobes = np.exp(5 * (ball.vertices - 1)) @ (np.array([2.2, 1.4, 0.7]) * rng.uniform(0.9, 1.1, 3))
    vertices = ball.vertices * (1 + lobes[:, None]) * [-1 if second else 1, 1, 1]
    return remesh(repair(ball.moved(vertices)), 150, rng)


def size(second, rng):
    ball = shapes.icosphere(1)
    lump = ball.moved((ball.vertices + rng.normal(0, 0.05, (42, 3))) * rng.uniform(0.7, 1.3, 3))
    return lump.moved(lump.vertices / np.sqrt(lump.areas.sum()) * rng.uniform(0.9, 1.1) * (1.6 if second else 1))


def write_pair(make, folder, training=20, test=20):
    for number in range(training + test):
        rng = np.random.default_rng(number)
        path = folder / ("train" if number < training else "test") / "ab"[number % 2] / f"{number}.obj"
        path.parent.mkdir(parents=True, exist_ok=True)
        mesh = make(number % 2, rng)
        write_obj(path, mesh.moved(mesh.vertices @ random_rotation(rng)))
    return load_dataset(folder)


def write_sides(folder, training=12, test=4):
    """Birds in any orientation, with their left and right wings as two parts."""
    for number in range(training + test):
        mesh, parts = creature("bird", number, faces=300)
        path = folder / ("train" if number < training else "test") / f"{number}.obj"
        path.parent.mkdir(parents=True, exist_ok=True)
        write_obj(path, mesh.moved(mesh.vertices @ random_rotation(np.random.default_rng(number))))
        wings = np.where(mesh.centres[:, 0] > 0, "1", "2")
        np.savetxt(path.with_suffix(".txt"), np.where(parts == "limb", wings, "0"), "%s")
    return load_dataset(folder)


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    makers = dent, cavities, pores, mirror, size
    return {make.__name__: write_pair(make, tmp_path_factory.mktemp(make.__name__)) for make in makers}


@pytest.fixture(scope="module")
def sides(tmp_path_factory):
    return write_sides(tmp_path_factory.mktemp("sides"))


@pytest.mark.parametrize("pair", ["dent", "cavities", "pores", "mirror", "size"])
@pytest.mark.parametrize("model", CLASSIFIERS)
def test_every_classifier_tells_the_pair_apart(pairs, model, pair):
    epochs = 60 if model == "meshnet" else 30  # it sees few faces a step, and learns slowly
    assert train(model, pairs[pair], epochs=epochs, copies=0, keep_size=pair == "size").metrics["accuracy"] >= 0.95


@pytest.mark.parametrize("model", SEGMENTERS)
def test_every_segmenter_tells_the_left_wing_from_the_right(sides, model, capsys):
    run = train(model, sides, epochs=20, copies=0, batch_size=2)
    assert "'1' and '2' differ in handedness" in capsys.readouterr().err
    truth = np.concatenate([example.truth.faces for example in sides.test])
    guess = run.logits(sides.test).argmax(dim=1).numpy()
    on_wings = (truth > 0) & (guess > 0)
    assert on_wings.sum() > 0.7 * (truth > 0).sum() and (guess == truth)[on_wings].mean() >= 0.9  # chance is 0.5


@pytest.mark.parametrize("pair", ["mirror", "size"])
def test_a_mixture_tells_the_pair_apart_once_saved(pairs, pair, tmp_path):
    data = pairs[pair]
    run = train("mme", data, tmp_path, experts=["hmc", "pdmeshnet"], keep_size=pair == "size")
    assert run.metrics["accuracy"] >= 0.95
    torch.testing.assert_close(load_run(tmp_path).logits(data.test), run.logits(data.test))


def test_fine_tuning_adds_the_inputs_that_the_new_labels_need(pairs):
    run = train("hmc", pairs["mirror"], start="hmc-toy", epochs=30, copies=0)
    assert run.model.task.handed and run.metrics["accuracy"] >= 0.95


def test_only_what_the_labels_need_is_kept_or_mentioned(pairs, toy, capsys):
    unnamed = {"toy": replace(toy, named=False), "parts": replace(load_dataset("toy-parts"), named=False)}
    found = {}
    for name, data in (unnamed | {name: pairs[name] for name in ("pores", "mirror", "size")}).items():
        task = task_of(data, (100, 1000))
        found[name] = task.keep_debris, task.handed, "pass keep_size=True" in capsys.readouterr().err
    assert found == {
        "toy": (False, False, False),
        "parts": (False, False, False),
        "pores": (True, False, False),
        "mirror": (False, True, False),
        "size": (False, False, True),
    }


def test_a_tiny_piece_is_kept_if_it_is_a_part_of_its_own(tmp_path, lumpy):
    eye = shapes.icosphere()
    for seed in range(5):
        body = lumpy(seed)
        write_obj(
            tmp_path / f"{seed}.obj", Mesh([*body.vertices, *eye.vertices / 20 + 1], [*body.faces, *eye.faces + 42])
        )
        np.savetxt(tmp_path / f"{seed}.txt", ["body"] * 80 + ["eye"] * 20, "%s")
    assert train("hmc", tmp_path, epochs=20).metrics["by_face"] == 1


def test_labels_called_left_and_right_need_no_evidence_and_the_user_has_the_last_word(folder):
    (folder / "ball").rename(folder / "Left knee")
    (folder / "ring").rename(folder / "Right knee")
    assert [task_of(load_dataset(folder), (100, 1000), handed=choice).handed for choice in (None, False)] == [
        True,
        False,
    ]


@pytest.mark.parametrize("pair", ["pores", "mirror", "size"])
def test_fine_tuning_on_a_few_meshes_keeps_what_the_start_had_learned(pairs, pair):
    data = pairs[pair]
    start = train("hmc", data, epochs=30, keep_size=pair == "size")
    few = replace(data, train=data.train[::5])
    tuned = train("hmc", few, start=start, epochs=1, rate=1e-9)
    torch.testing.assert_close(tuned.logits(data.test), start.logits(data.test), atol=1e-3, rtol=0)
    assert train("mme", few, experts=[start, "meshwalker"], epochs=1).model.experts[1].task == start.model.task
