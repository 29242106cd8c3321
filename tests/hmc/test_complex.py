import numpy as np
import pytest
import toponetx

from mtut import MtutError
from mtut.hmc import NEIGHBOURHOODS, cell_features, lift, log_scaled
from mtut.mesh import Mesh, repair, shapes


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


def test_what_cannot_be_lifted():
    for faces in ([[0, 1, 2], [2, 1, 0]], [[0, 0, 1]]):
        with pytest.raises(MtutError, match="repair"):
            lift(Mesh(np.eye(3), faces))
    with pytest.raises(MtutError, match="100 faces share one edge"):
        lift(Mesh(np.zeros((102, 3)), [[0, 1, apex] for apex in range(2, 102)]))


def test_a_real_mesh_with_zero_area_faces(real):
    mesh = next(example for example in real("cubes").test if example.path.name == "bat_51.obj").mesh
    assert all(np.isfinite(x).all() for x in log_scaled(cell_features(mesh)))
