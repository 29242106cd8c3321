"""A small depth-buffer renderer, so that pictures need no graphics card, display or browser."""

from dataclasses import dataclass

import numba
import numpy as np
from scipy.ndimage import minimum_filter
from scipy.spatial.transform import Rotation

from mtut.mesh import Mesh


@dataclass
class Raster:
    """What each covered pixel of an orthographic picture shows."""

    covered: np.ndarray  # (height, width) bool; the arrays below have a row for each True, N in all
    face: np.ndarray  # (N,) the nearest face
    weights: np.ndarray  # (N, 3) barycentric weights of its corners
    to_side: np.ndarray  # (N, 3) pixels to each of its sides
    light: np.ndarray  # (N,) brightness, 0 to 1
    points: np.ndarray  # (V, 3) each vertex's column, row and nearness
    nearness: np.ndarray  # (height, width) of the surface; -inf where there is none

    def shows(self, points: np.ndarray) -> np.ndarray:
        """(N,) whether `points` (N, 3), as column, row and nearness, are in sight."""
        behind = minimum_filter(self.nearness, 3)
        return points[:, 2] >= behind[points[:, 1].astype(int), points[:, 0].astype(int)] - 2


def facing(mesh: Mesh, view: tuple[float, float], up: str) -> np.ndarray:
    """(V, 3) the vertices as the camera sees them: x right, y up, z towards it. `view` is in degrees."""
    upright = np.roll(mesh.vertices, 1 - "xyz".index(up), axis=1)
    return upright @ Rotation.from_euler("yx", [-view[0], view[1]], degrees=True).as_matrix().T


def rasterise(mesh: Mesh, size: int, view: tuple[float, float], up: str) -> Raster:
    """Fit the mesh into a square of `size` pixels."""
    seen = facing(mesh, view, up)
    low, high = seen.min(axis=0), seen.max(axis=0)
    scale = 0.92 * size / max((high - low)[:2].max(), 1e-300)
    points = (seen - (low + high) / 2) * scale * [1, -1, 1] + size / 2
    corners = points[mesh.faces]
    face, weights, nearness = _nearest_faces(corners, size)
    covered = face >= 0
    face, weights = face[covered], weights[covered]

    normal = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    flat = corners[:, :, :2]
    lengths = np.linalg.norm(np.roll(flat, -1, axis=1) - flat, axis=2).clip(1e-12)
    to_side = np.roll(weights, 1, axis=1) * (np.abs(normal[:, 2:]) / lengths)[face]

    normal *= np.sign(normal[:, 2:]) / np.linalg.norm(normal, axis=1, keepdims=True).clip(1e-300)
    key = (normal @ [-0.42, -0.55, 0.72]).clip(0)  # a lamp at the upper left, and one on the camera
    light = 0.46 + 0.42 * key + 0.22 * normal[:, 2]
    return Raster(covered, face, weights, to_side, light.clip(0, 1)[face], points, nearness)


@numba.njit(cache=True)
def _nearest_faces(corners: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    face, weights = np.full((size, size), -1), np.zeros((size, size, 3))
    nearest = np.full((size, size), -np.inf)
    for f in range(len(corners)):
        (ax, ay, az), (bx, by, bz), (cx, cy, cz) = corners[f]
        area = (bx - ax) * (cy - ay) - (by - ay) * (cx - ax)
        if area == 0:
            continue
        for row in range(int(min(ay, by, cy)), int(max(ay, by, cy)) + 1):
            for column in range(int(min(ax, bx, cx)), int(max(ax, bx, cx)) + 1):
                x, y = column + 0.5, row + 0.5
                a = ((bx - x) * (cy - y) - (by - y) * (cx - x)) / area
                b = ((cx - x) * (ay - y) - (cy - y) * (ax - x)) / area
                c = 1 - a - b
                if min(a, b, c) > -1e-9 and a * az + b * bz + c * cz > nearest[row, column]:
                    nearest[row, column], face[row, column] = a * az + b * bz + c * cz, f
                    weights[row, column, 0], weights[row, column, 1], weights[row, column, 2] = a, b, c
    return face, weights, nearest
