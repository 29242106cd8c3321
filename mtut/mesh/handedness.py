"""Features that no rotation changes, but that change sign in a mirror, and so tell left from right.

A shape's own directions, such as "towards its thicker end", rotate with it. The determinant of three such vectors is
the same in every pose, and has the opposite sign on the mirror image.
"""

from itertools import combinations

import numpy as np
from scipy.spatial.distance import cdist

from mtut.mesh.core import Mesh, sum_rows
from mtut.mesh.pose import normalise
from mtut.mesh.repair import first_equal_row
from mtut.mesh.shapes import subdivide

SCALES, CELL = (0.04, 0.08, 0.16, 0.32), 0.05  # lengths at unit area
DIRECTIONS = 2 + 3 * len(SCALES)
PAIRS, TRIPLES = (np.array(list(combinations(range(DIRECTIONS), count))) for count in (2, 3))


def directions(mesh: Mesh) -> np.ndarray:
    """(14, 3) for each of 14 local measures, the direction in which it grows across a normalised mesh."""
    while len(mesh.faces) < 1500:
        mesh = subdivide(mesh)
    grid = np.floor(normalise(mesh, turn=True).centres / CELL)  # for speed, merge faces on a grid that turns with them
    cell = np.unique(first_equal_row(grid), return_inverse=True)[1]
    areas = np.bincount(cell, mesh.areas) + 1e-30
    points = sum_rows(mesh.centres * mesh.areas[:, None], cell, len(areas)) / areas[:, None]
    normals, squared = sum_rows(mesh.area_vectors, cell, len(areas)), cdist(points, points, "sqeuclidean")

    radius = np.linalg.norm(points, axis=1)
    measures = [radius, radius**2]
    for scale in SCALES:  # how much surface is nearby, how much of it lies to one side, and how flat it is
        kernel = np.exp(-squared / (2 * scale**2))
        mass = kernel @ areas
        offset = (kernel * areas) @ points / mass[:, None] - points
        measures += [np.log(mass), np.linalg.norm(offset, axis=1), np.linalg.norm(kernel @ normals, axis=1) / mass]
    centred = np.array(measures) - (measures @ areas)[:, None]
    standardised = centred / np.sqrt(centred**2 @ areas + 1e-12)[:, None]
    return (standardised * areas) @ points / np.sqrt(areas @ radius**2)


def of_mesh(vectors: np.ndarray) -> np.ndarray:
    """(364,) the determinant of every three of a mesh's `directions`."""
    return np.linalg.det(vectors[TRIPLES])


def of_points(vectors: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(N, 91) how far each of the `points` (N, 3) lies to the left of the plane of every two `directions`."""
    return points @ np.cross(vectors[PAIRS[:, 0]], vectors[PAIRS[:, 1]]).T
