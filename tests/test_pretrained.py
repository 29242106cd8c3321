import numpy as np
import pytest

from mtut.mesh import Mesh, shapes
from mtut.training import load_run
from mtut.training.run import SHIPPED


@pytest.mark.parametrize("name", sorted(path.name for path in SHIPPED.iterdir()))
def test_shipped_weights_score_what_they_say(real, name):
    run = load_run(name)
    accuracy = run.evaluate(real(run.record.data))["accuracy"]
    assert accuracy == pytest.approx(run.metrics["accuracy"], abs=0.007)
    assert accuracy >= (0.89 if "human" in name else 0.95 if run.model.task.segment else 0.98)


def test_shipped_weights_fit_in_15_mb():
    assert sum(file.stat().st_size for file in SHIPPED.glob("*/*")) < 15e6


def with_specks(mesh, count, rng):
    """Tetrahedra, loose triangles and rings with 0.99% of the area, some floating and some joined at a vertex."""
    vertices, faces, area = mesh.vertices, mesh.faces, mesh.areas.sum()
    kinds = [shapes.tetrahedron(), Mesh(np.eye(3), [[0, 1, 2]]), shapes.torus(8, 4)]
    for number, share in enumerate(0.0099 * rng.dirichlet(np.full(count, 0.3)).clip(1e-6)):
        speck = kinds[number % 3].moved(kinds[number % 3].vertices * rng.uniform(0.01, 1, 3))
        points = (speck.vertices - speck.vertices[0]) * np.sqrt(share * area / speck.areas.sum())
        place = rng.choice(mesh.vertices) + (rng.normal(0, 0.3 * np.sqrt(area), 3) if number % 5 != 4 else 0)
        vertices, faces = np.r_[vertices, points + place], np.r_[faces, speck.faces + len(vertices)]
    return Mesh(vertices, faces)


@pytest.mark.parametrize("name", sorted(path.name for path in SHIPPED.iterdir()))
def test_specks_change_no_label_and_get_one(real, name, same_logits):
    run, rng = load_run(name), np.random.default_rng(0)
    test = real(run.record.data).test
    for example, count in zip(test[:: len(test) // 4], [1, 7, 50, 50], strict=False):
        dirty = with_specks(example.mesh, count, rng)
        before, after = run.logits([example.mesh]), run.logits([dirty])
        assert len(after) == (len(dirty.faces) if run.model.task.segment else 1)
        same_logits(after[: len(before)], before)


def with_holes(mesh, rng):
    return Mesh(mesh.vertices, rng.permutation(mesh.faces)[15:])


def with_spikes_and_folds(mesh, rng):
    """Three faces get a tiny sharp spike, and ten are split at a point just outside them, which folds a sliver over."""
    vertices, faces = list(mesh.vertices), mesh.faces.tolist()
    for number, f in enumerate(rng.choice(len(faces), 13, replace=False)):
        (a, b, c), n, middle, size = faces[f], len(vertices), mesh.centres[f], rng.uniform(0.02, 0.12)
        if number < 3:
            vertices += [middle + size * (mesh.vertices[corner] - middle) for corner in (a, b, c)]
            vertices.append(middle + 2 * size * mesh.area_vectors[f] / np.sqrt(mesh.areas[f]))
            new = [[a, b, n + 1], [a, n + 1, n], [b, c, n + 2], [b, n + 2, n + 1], [c, a, n], [c, n, n + 2]]
            new += [[n, n + 1, n + 3], [n + 1, n + 2, n + 3], [n + 2, n, n + 3]]
        else:
            vertices.append([0.5, 0.502, -0.002] @ mesh.vertices[[a, b, c]])
            new = [[a, b, n], [b, c, n], [c, a, n]]
        faces[f] = new[0]
        faces += new[1:]
    return Mesh(vertices, faces)


@pytest.mark.parametrize("name", sorted(path.name for path in SHIPPED.glob("*shrec11*")))
@pytest.mark.parametrize("damage", [with_spikes_and_folds, with_holes])
def test_many_small_defects_change_few_classes(real, name, damage):
    run, rng = load_run(name), np.random.default_rng(0)
    meshes = [example.mesh for example in real(run.record.data).test]
    meshes = meshes[:: len(meshes) // 20]
    damaged = [damage(mesh, rng) for mesh in meshes]
    assert (run.logits(damaged).argmax(dim=1) != run.logits(meshes).argmax(dim=1)).sum() <= 3


@pytest.mark.parametrize("name", [f"{model}-shrec11-10" for model in ("meshcnn", "pdmeshnet")] + ["hmc-shrec11"])
def test_a_few_holes_and_slivers_change_at_most_one_class_in_25(real, name):
    run, rng = load_run(name), np.random.default_rng(0)
    meshes, damaged = [example.mesh for example in real(run.record.data).test[::12]], []
    for mesh in meshes:
        faces, count = rng.permutation(mesh.faces)[3:], len(mesh.vertices)  # three holes
        (a, b, c), new = faces[:3].T, count + np.arange(3)  # and three faces split at a point almost on one side
        points = np.einsum("k,fkc->fc", [0.5, 0.4999, 0.0001], mesh.vertices[faces[:3]])
        faces = np.r_[faces[3:], np.c_[a, b, new], np.c_[b, c, new], np.c_[c, a, new]]
        damaged.append(Mesh(np.r_[mesh.vertices, points], faces))
    assert (run.logits(damaged).argmax(dim=1) != run.logits(meshes).argmax(dim=1)).sum() <= 1
