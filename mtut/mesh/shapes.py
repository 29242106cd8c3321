"""Small shapes whose geometry is known exactly, for teaching and testing."""

import numpy as np
from scipy.spatial import ConvexHull

from mtut.mesh.core import Mesh
from mtut.mesh.io.polygons import triangulate
from mtut.mesh.winding import orient


def tetrahedron() -> Mesh:
    """The corner of a unit cube: three right triangles and an equilateral one."""
    return Mesh([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]], [[0, 2, 1], [0, 1, 3], [0, 3, 2], [1, 2, 3]])


def icosphere(subdivisions: int = 0) -> Mesh:
    """The unit sphere with 20 * 4 ** subdivisions faces; 0 gives the icosahedron."""
    golden = (1 + 5**0.5) / 2
    points = [np.roll([0, a, b * golden], k) for a in (-1, 1) for b in (-1, 1) for k in range(3)]
    mesh = orient(Mesh(np.array(points) / np.hypot(1, golden), ConvexHull(points).simplices), all_outwards=True)
    for _ in range(subdivisions):
        mesh = subdivide(mesh)
        mesh = mesh.moved(mesh.vertices / np.linalg.norm(mesh.vertices, axis=1, keepdims=True))
    return mesh


def torus(around: int = 24, across: int = 12, tube: float = 0.4) -> Mesh:
    """A ring of radius 1 with 2 * around * across faces."""
    i, j = np.divmod(np.arange(around * across), across)
    u, v = 2 * np.pi * i / around, 2 * np.pi * j / across
    radius = 1 + tube * np.cos(v)
    vertices = np.stack([radius * np.cos(u), radius * np.sin(u), tube * np.sin(v)], axis=1)
    quads = [(i + di) % around * across + (j + dj) % across for di, dj in [(0, 0), (1, 0), (1, 1), (0, 1)]]
    return triangulate(vertices, np.stack(quads, axis=1).ravel(), np.full(len(vertices), 4))


def subdivide(mesh: Mesh) -> Mesh:
    """Split every face into four at its edges' midpoints. The surface stays where it is."""
    (a, b, c), (ab, bc, ca) = mesh.faces.T, mesh.face_edges.T + len(mesh.vertices)
    faces = np.stack([ab, bc, ca, a, ab, ca, b, bc, ab, c, ca, bc], axis=1).reshape(-1, 3)
    vertices = np.concatenate([mesh.vertices, mesh.vertices[mesh.edges].mean(axis=1)])
    return Mesh(vertices, faces, np.repeat(mesh.origin, 4), 4 * mesh.stand_in)
