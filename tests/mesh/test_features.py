import numpy as np
import pytest
import trimesh

from mtut.hmc import cell_features, log_scaled
from mtut.mesh import Mesh, random_rotation, repair, shapes


def by_cell(mesh, features):
    """Features keyed by where their cell is, which no numbering changes."""
    cells = [np.arange(len(mesh.vertices))[:, None], mesh.edges, mesh.faces]
    places = (frozenset(map(tuple, mesh.vertices[cell])) for rank in cells for cell in rank)
    return dict(zip(places, (row for rank in features for row in rank), strict=True))


def test_features_of_the_tetrahedron_by_hand():
    x_0, x_1, x_2 = cell_features(shapes.tetrahedron())
    pi, r_2, r_3 = np.pi, 2**0.5, 3**0.5
    np.testing.assert_allclose(x_0[:2], [[0, 0, 0, *[-1 / r_3] * 3], [1, 0, 0, 1, 0, 0]], atol=1e-12)
    np.testing.assert_allclose(x_1[0], [pi / 2, r_2, pi / 4, pi / 4, 1, 1, 1, 1, r_2, r_2])
    fold = np.arccos(-1 / r_3)
    np.testing.assert_allclose(x_1[3], [fold, 1, pi / 3, pi / 2, 1 / 2, r_3 / 2, 1 / r_2, 1 / r_2, 1, 1])
    np.testing.assert_allclose(x_2[0], [1 / 2, 0, 0, -1, pi / 4, pi / 4, pi / 2], atol=1e-12)


def test_a_boundary_edge_is_flat_and_mirrors_its_face():
    _, x_1, _ = cell_features(Mesh([[0, 0, 0], [4, 0, 0], [0, 3, 0]], [[0, 1, 2]]))
    angle = np.arctan(4 / 3)
    np.testing.assert_allclose(x_1[0], [0, 6, angle, angle, 0.75, 0.75, 0.75, 0.75, 1.25, 1.25])


def test_signed_dihedral_angles_match_trimesh(lumpy):
    mesh = lumpy(0, shapes.torus())
    other = trimesh.Trimesh(mesh.vertices, mesh.faces, process=False)
    order = np.lexsort(other.face_adjacency_edges.T[::-1])
    signed = other.face_adjacency_angles * np.where(other.face_adjacency_convex, 1, -1)
    np.testing.assert_allclose(cell_features(mesh)[1][:, 0], signed[order], atol=1e-7)


@pytest.mark.parametrize("seed", range(3))
def test_features_are_finite_and_ignore_numbering_and_rotation(imperfect, seed):
    rng, mesh = np.random.default_rng(seed), repair(imperfect)
    features, other = log_scaled(cell_features(mesh)), mesh.renumbered(rng)
    assert all(np.isfinite(x).all() for x in features)
    renumbered = by_cell(other, log_scaled(cell_features(other)))
    for cell, row in by_cell(mesh, features).items():
        np.testing.assert_allclose(renumbered[cell], row, atol=1e-7)
    turned = log_scaled(cell_features(mesh.moved(mesh.vertices @ random_rotation(rng) * 7)))
    np.testing.assert_allclose(turned[1], features[1], atol=1e-7)
