"""Carry values on faces to any points of the same surface, such as those of a finer mesh."""

import numpy as np
from scipy.sparse import csr_array, diags_array

from mtut.mesh.core import NEXT, PREVIOUS, Mesh
from mtut.mesh.remesh import closest


def interpolation(mesh: Mesh, points: np.ndarray) -> csr_array:
    """(N, F) the weights that interpolate values on faces at `points` (N, 3), which lie on or near the mesh.

    The result is continuous. It has each face's own value at its centre, the mean of the nearest faces at each vertex,
    and is linear in the three triangles between a face's centre and its sides.
    """
    face, nearest = closest(mesh, points)
    to_corners = mesh.vertices[mesh.faces[face]] - nearest[:, None]
    opposite = np.linalg.norm(np.cross(to_corners[:, NEXT], to_corners[:, PREVIOUS]), axis=2) + 1e-30
    barycentric = opposite / opposite.sum(axis=1, keepdims=True)
    least, rows, vertices, faces = barycentric.min(axis=1), np.arange(len(points)), len(mesh.vertices), len(mesh.faces)
    of_centre = csr_array((3 * least, (rows, face)), shape=(len(points), faces))
    corners = np.repeat(rows, 3), mesh.faces[face].ravel()
    of_corners = csr_array(((barycentric - least[:, None]).ravel(), corners), shape=(len(points), vertices))
    nearness = np.repeat(1 / np.sqrt(mesh.areas + 1e-30), 3)  # of a face's centre to each of its corners
    around = csr_array((nearness, (mesh.faces.ravel(), np.arange(3 * faces) // 3)), shape=(vertices, faces))
    return (of_centre + of_corners @ diags_array(1 / around.sum(axis=1).clip(1e-300)) @ around).astype(np.float32)
