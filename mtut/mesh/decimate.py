"""Fast decimation of a very dense mesh, in linear time. It removes vertices, moves none, and keeps the topology."""

import numba
import numpy as np

from mtut.mesh.core import Mesh

LEAST_COSINE = 0.8  # between a face's normals before and after a collapse, which preserves creases


def decimate(mesh: Mesh, faces: int) -> Mesh:
    """A manifold `mesh` with its short edges collapsed, until about `faces` are left. Its boundary stays as it is."""
    triangles, points = np.array(mesh.faces), np.array(mesh.vertices)
    on_boundary = np.bincount(mesh.edges[mesh.edge_degrees == 1].ravel(), minlength=len(points)) > 0
    longest, before = np.sqrt(2 * mesh.areas.sum() / faces), np.inf
    while faces < len(triangles) < 0.97 * before:  # stop when a round removes under 3% of the faces
        before, starts = len(triangles), np.r_[0, np.cumsum(np.bincount(triangles.ravel(), minlength=len(points)))]
        triangles = _collapse_round(points, triangles, starts, on_boundary, longest)[triangles]
        a, b, c = triangles.T
        triangles = triangles[(a != b) & (b != c) & (c != a)]
    used, triangles = np.unique(triangles, return_inverse=True)
    return Mesh(points[used], triangles.reshape(-1, 3))


@numba.njit(cache=True)
def _collapse_round(
    points: np.ndarray, faces: np.ndarray, starts: np.ndarray, on_boundary: np.ndarray, longest: float
) -> np.ndarray:
    """(V,) the vertex that each one merges into: itself, or its nearest neighbour. No two collapses share a face."""
    count = len(points)
    into, touched, near = np.arange(count), np.zeros(count, np.bool_), np.full(count, -1)
    fan, filled = np.empty((starts[-1], 2), np.int64), starts.copy()  # the side opposite each vertex in each face
    for f in range(len(faces)):
        for k in range(3):
            fan[filled[faces[f, k]], 0], fan[filled[faces[f, k]], 1] = faces[f, k - 2], faces[f, k - 1]
            filled[faces[f, k]] += 1
    for u in range(count):
        if touched[u] or on_boundary[u]:
            continue
        v, shortest = -1, longest**2
        for at in range(starts[u], starts[u + 1]):
            w, length = fan[at, 0], 0.0
            near[w] = u
            for axis in range(3):
                length += (points[w, axis] - points[u, axis]) ** 2
            if length < shortest and not touched[w] and not on_boundary[w]:
                v, shortest = w, length
        if v < 0 or starts[u + 1] - starts[u] + starts[v + 1] - starts[v] < 8:  # too few faces would be left
            continue
        shared, gentle = 0, True
        for at in range(starts[v], starts[v + 1]):
            shared += near[fan[at, 0]] == u
        for at in range(starts[u], starts[u + 1]):
            a, b = fan[at, 0], fan[at, 1]
            if a != v and b != v:
                (x, y, z), (p, q, r) = _normal(points, u, a, b), _normal(points, v, a, b)
                sizes = np.sqrt((x * x + y * y + z * z) * (p * p + q * q + r * r))
                gentle &= x * p + y * q + z * r > LEAST_COSINE * sizes
        if shared == 2 and gentle:  # two shared neighbours is the link condition
            into[u] = v
            for at in range(starts[u], starts[u + 1]):
                touched[fan[at, 0]] = True
            touched[u] = True
    return into


@numba.njit(cache=True)
def _normal(points: np.ndarray, a: int, b: int, c: int) -> tuple[float, float, float]:
    x, y, z = points[b, 0] - points[a, 0], points[b, 1] - points[a, 1], points[b, 2] - points[a, 2]
    p, q, r = points[c, 0] - points[a, 0], points[c, 1] - points[a, 1], points[c, 2] - points[a, 2]
    return y * r - z * q, z * p - x * r, x * q - y * p
