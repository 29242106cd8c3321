import numpy as np
import pytest

from mtut.mesh import Mesh, shapes
from mtut.mesh.remesh import interpolation

SQUARE = Mesh([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]], [[0, 1, 2], [0, 2, 3]])


def test_interpolation_by_hand():
    points = [*SQUARE.centres, [0.5, 0.5, 0], [1, 0, 0], [1, 0.5, 0.2], (SQUARE.centres[0] + 0.5 * np.r_[1, 1, 0]) / 2]
    assert interpolation(SQUARE, np.array(points)) @ [1, 0] == pytest.approx([1, 0, 0.5, 1, 0.75, 0.75], abs=1e-6)


def test_interpolation_is_a_continuous_mean(lumpy):
    mesh, rng = lumpy(), np.random.default_rng(0)
    on_edges = mesh.vertices[mesh.edges].mean(axis=1)
    one_side, other = (interpolation(mesh, on_edges + rng.normal(0, 1e-5, on_edges.shape)).toarray() for _ in range(2))
    assert one_side == pytest.approx(other, abs=1e-3)
    assert one_side.min() >= 0 and one_side.sum(axis=1) == pytest.approx(1)


def test_interpolation_survives_imperfect_meshes(imperfect):
    weights = interpolation(imperfect, shapes.subdivide(imperfect).centres)
    assert weights.sum(axis=1) == pytest.approx(1)
