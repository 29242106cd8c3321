"""Cut a file's polygons into triangles, in the file's order."""

import mapbox_earcut
import numpy as np

from mtut import MtutError
from mtut.mesh.core import Mesh, sum_rows


class Polygons(Mesh):
    """Triangles that remember the polygons that they were cut from."""

    corners: np.ndarray
    sizes: np.ndarray


def polygons_of(mesh: Mesh) -> tuple[np.ndarray, np.ndarray]:
    """An unrepaired mesh's faces as its file has them: their vertex numbers end to end, and their lengths."""
    if isinstance(mesh, Polygons):
        return mesh.corners, mesh.sizes
    return mesh.faces.ravel(), np.full(len(mesh.faces), 3)


def triangulate(vertices: np.ndarray, corners: np.ndarray, sizes: np.ndarray) -> Mesh:
    """Build a mesh from polygons: `corners` lists their vertex numbers end to end, `sizes` their lengths.

    A polygon becomes a fan around its first corner. Where that fan would fold over, its ears are clipped.
    """
    if corners.dtype.kind == "f" and (corners != corners.round()).any():
        raise MtutError("faces must hold whole numbers")
    corners, sizes = corners.astype(np.int64, copy=False), sizes.astype(np.int64, copy=False)
    if (sizes == 3).all():
        return Mesh(vertices, corners.reshape(-1, 3))
    if sizes.min() < 3:
        raise MtutError(f"face {sizes.argmin()} (counting from 0) has fewer than three corners")
    origin = np.repeat(np.arange(len(sizes)), sizes - 2)
    first_corner, first_triangle = np.cumsum(sizes) - sizes, np.cumsum(sizes - 2) - (sizes - 2)
    second = np.arange(len(origin)) + 2 * origin + 1
    fans = Mesh(vertices, corners[np.stack([first_corner[origin], second, second + 1], axis=1)], origin)

    faces = fans.faces.copy()
    normals = sum_rows(fans.area_vectors, origin, len(sizes))
    folded = (fans.area_vectors * normals[origin]).sum(axis=1) < -1e-9 * (normals**2).sum(axis=1)[origin]
    for polygon in np.unique(origin[folded]):
        ring = corners[first_corner[polygon] :][: sizes[polygon]]
        ears = ring[_clip_ears(fans.vertices[ring], normals[polygon])]
        rows = faces[first_triangle[polygon] :][: len(ring) - 2]
        rows[:] = ring[0]  # corners in a line need fewer triangles; welding drops the spare ones
        rows[: len(ears)] = ears
    largest_first = np.lexsort([-Mesh(vertices, faces).areas, origin])
    mesh = Polygons(vertices, faces, origin, largest_first[first_triangle])
    mesh.corners, mesh.sizes = corners, sizes
    return mesh


def _clip_ears(points: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """(T, 3) triangles that cover the polygon `points` (N, 3), wound as it is."""
    outline = np.ascontiguousarray(np.delete(points, np.abs(normal).argmax(), axis=1))
    ears = mapbox_earcut.triangulate_float64(outline, np.array([len(points)], np.uint32)).reshape(-1, 3)
    a, b, c = points[ears.T]
    return ears if np.cross(b - a, c - a).sum(axis=0) @ normal > 0 else ears[:, ::-1]
