import numpy as np
import pytest
import toponetx
import trimesh

from mtut import MtutError
from mtut.hmc import NEIGHBOURHOODS, cell_features, lift, log_scaled
from mtut.hmc.interop import from_toponetx, to_toponetx
from mtut.mesh import Mesh, random_rotation, repair, shapes


def by_cell(mesh, features):
    """Features keyed by where their cell is, which no numbering changes."""
    cells = [np.arange(len(mesh.vertices))[:, None], mesh.edges, mesh.faces]
    places = (frozenset(map(tuple, mesh.vertices[cell])) for rank in cells for cell in rank)
    return dict(zip(places, (row for rank in features for row in rank), strict=True))


def test_tetrahedron_by_hand():
    cells = lift(shapes.tetrahedron())  # edges 01 02 03 12 13 23; faces 021 013 032 123
    b_1 = [[1, 1, 1, 0, 0, 0], [1, 0, 0, 1, 1, 0], [0, 1, 0, 1, 0, 1], [0, 0, 1, 0, 1, 1]]
    b_2 = [[1, 1, 0, 0], [1, 0, 1, 0], [0, 1, 1, 0], [1, 0, 0, 1], [0, 1, 0, 1], [0, 0, 1, 1]]
    expected = [1 - np.eye(4), 1 - np.eye(6) - np.eye(6)[::-1], 1 - np.eye(4), b_1, b_2]
    for name, matrix in zip(NEIGHBOURHOODS, expected, strict=True):
        np.testing.assert_array_equal(cells.matrix(name).toarray(), matrix)


def test_neighbourhoods_match_toponetx(imperfect):
    mesh = repair(imperfect).renumbered(np.random.default_rng(0))
    cc, ours = toponetx.SimplicialComplex(mesh.faces.tolist()).to_combinatorial_complex(), lift(mesh)
    (vertices, edges, b_1), (edges_again, faces, b_2) = (cc.incidence_matrix(r, r + 1, index=True) for r in (0, 1))
    v = [vertices[frozenset([vertex])] for vertex in range(len(mesh.vertices))]
    e, e_again = ([index[frozenset(edge)] for edge in mesh.edges.tolist()] for index in (edges, edges_again))
    f = [faces[frozenset(face)] for face in mesh.faces.tolist()]
    b_1, b_2 = b_1.toarray()[np.ix_(v, e)], b_2.toarray()[np.ix_(e_again, f)]
    products = [product - np.diag(product.diagonal()) for product in (b_1 @ b_1.T, b_2 @ b_2.T, b_2.T @ b_2)]
    for name, matrix in zip(NEIGHBOURHOODS, [*products, b_1, b_2], strict=True):
        np.testing.assert_array_equal(ours.matrix(name).toarray(), matrix)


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


def test_what_cannot_be_lifted():
    for faces in ([[0, 1, 2], [2, 1, 0]], [[0, 0, 1]]):
        with pytest.raises(MtutError, match="repair"):
            lift(Mesh(np.eye(3), faces))
    with pytest.raises(MtutError, match="100 faces share one edge"):
        lift(Mesh(np.zeros((102, 3)), [[0, 1, apex] for apex in range(2, 102)]))


def test_toponetx_round_trip_keeps_features_on_their_cells(lumpy):
    mesh = lumpy().renumbered(np.random.default_rng(1))
    features, cc = cell_features(mesh), to_toponetx(mesh)
    np.testing.assert_array_equal(cc[frozenset(mesh.edges[7])]["x"], features[1][7])
    back, recovered = from_toponetx(cc)
    assert back.digest == mesh.digest
    for ours, theirs in zip(features, recovered, strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_a_complex_built_in_toponetx_comes_over_aligned(lumpy):
    mesh = lumpy().renumbered(np.random.default_rng(1))
    cc = toponetx.SimplicialComplex(mesh.faces.tolist()).to_combinatorial_complex()
    with pytest.raises(MtutError, match="position"):
        from_toponetx(cc)
    cc.set_cell_attributes({(v,): position for v, position in enumerate(mesh.vertices)}, "position")
    assert from_toponetx(cc)[1] is None
    cc.set_cell_attributes({tuple(cell): [sum(cell)] for rank in range(3) for cell in cc.skeleton(rank)}, "x")
    back, (x_0, x_1, x_2) = from_toponetx(cc)
    assert x_0.ravel().tolist() == list(range(42))
    assert (x_1.ravel() == back.edges.sum(axis=1)).all()
    assert (x_2.ravel() == back.faces.sum(axis=1)).all()
    assert ((back.area_vectors * back.centres).sum(axis=1) > 0).all()


def test_a_real_mesh_with_zero_area_faces(real):
    mesh = next(example for example in real("cubes").test if example.path.name == "bat_51.obj").mesh
    assert all(np.isfinite(x).all() for x in log_scaled(cell_features(mesh)))
