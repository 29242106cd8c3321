import numpy as np

from mtut.mesh import Mesh, repair, shapes
from mtut.mesh.geodesics import farthest_points, geodesics, outermost_vertex, voronoi
from mtut.mesh.io.polygons import triangulate


def sheet(n=31):
    i, j = np.divmod(np.arange(n * n), n)
    corner = np.flatnonzero((i < n - 1) & (j < n - 1))[:, None]
    quads = corner + [0, n, n + 1, 1]
    return triangulate(np.stack([i, j, 0 * i], axis=1) / (n - 1), quads.ravel(), np.full(len(quads), 4))


def mean_error(distances, exact):
    return np.abs(distances - exact).mean() / exact.mean()


def test_distances_on_a_sphere():
    sphere = shapes.icosphere(4)
    exact = np.arccos((sphere.vertices @ sphere.vertices[100]).clip(-1, 1))
    assert mean_error(geodesics(sphere)(100), exact) < 0.015
    assert 0.03 < mean_error(geodesics(sphere, "edges")(100), exact) < 0.1


def test_rolling_a_sheet_up_keeps_its_distances():
    flat = sheet()
    x, y, _ = flat.vertices.T
    rolled = flat.moved(np.stack([np.cos(5 * x) / 5, y, np.sin(5 * x) / 5], axis=1))
    exact = np.linalg.norm(flat.vertices - flat.vertices[170], axis=1)
    assert mean_error(geodesics(flat)(170), exact) < 0.02
    assert mean_error(geodesics(rolled)(170), exact) < 0.03


def test_one_triangle_and_separate_pieces_get_straight_lines():
    two = Mesh([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 3], [4, 0, 3], [0, 4, 3]], [[0, 1, 2], [3, 4, 5]])
    np.testing.assert_allclose(geodesics(two)(0), [0, 1, 1, 3, 5, 5])


def test_farthest_points_on_a_line():
    line = np.array([0.0, 1, 2, 6, 10])
    chosen, rho = farthest_points(lambda at: np.abs(line - line[at]), 1, 7)
    assert chosen.tolist() == [1, 4, 3, 0, 2, 1, 4]
    assert voronoi(rho[:, :3]).tolist() == [0, 0, 0, 2, 1]


def test_patches_cover_any_mesh_and_hold_their_seeds(imperfect):
    mesh = repair(imperfect)
    seeds, rho = farthest_points(geodesics(mesh), outermost_vertex(mesh), 3)
    assert np.isfinite(rho).all()
    assert voronoi(rho)[seeds].tolist() == [0, 1, 2]
