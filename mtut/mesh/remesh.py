"""Remeshing: give a surface new triangles, and map between the old ones and the new."""

from functools import lru_cache

import igl
import numpy as np
from scipy.ndimage import binary_fill_holes
from scipy.sparse import csr_array, diags_array

from mtut.mesh.core import NEXT, PREVIOUS, Mesh
from mtut.mesh.decimate import decimate
from mtut.mesh.shapes import subdivide
from mtut.mesh.winding import inner_sheets, orient

SLIVER = 0.05  # a sliver is this much less high than it is long
MAX_PIECES = 16  # a mesh with more separate pieces, not counting cavities, is polygon soup
DENSE = 100_000  # a mesh with more faces is decimated by a faster method first


def remesh(mesh: Mesh, faces: int, rng: np.random.Generator | None = None, even: bool = False) -> Mesh:
    """The same surface with about `faces` faces, by splitting and collapsing edges. It keeps its topology.

    Edges collapse in the order that moves the surface least (quadric error). If that makes slivers, as on flat
    parts, the shortest go first instead, as they do from the start with `even`.
    With `rng`, every call gives other triangles.
    """
    is_dense = len(mesh.faces) > max(DENSE, 20 * faces)
    fine = _manifold(mesh, max(DENSE // 4, 10 * faces) if is_dense else None)
    mesh = fine if is_dense else mesh
    while len(fine.faces) < (1.5 * faces if rng else faces):
        fine = subdivide(fine)
    points = fine.vertices
    if rng:
        shortest = np.full(len(points), np.inf)
        np.minimum.at(shortest, fine.edges.ravel(), np.repeat(fine.edge_lengths, 2))
        points = points + rng.normal(0, 0.1, points.shape) * shortest[:, None]

    def defects(result: Mesh) -> float:
        has_repeated_faces = len(np.unique(np.sort(result.faces, axis=1), axis=0)) < len(result.faces)
        return sliver_share(result) + (1 if has_repeated_faces else 0)

    results = []
    for collapse in (igl.decimate, igl.qslim) if even else (igl.qslim, igl.decimate):
        vertices, triangles = collapse(np.asfortranarray(points), np.asfortranarray(fine.faces, np.int32), faces)[:2]
        if len(triangles):
            results.append(Mesh(closest(mesh, vertices)[1], triangles))
            if defects(results[-1]) <= 0.005:
                break
    return min(results or [fine], key=defects)


@lru_cache(maxsize=1)  # a mesh is often remeshed several times in a row
def _manifold(mesh: Mesh, faces: int | None) -> Mesh:
    """The surface, cut where it is not a manifold, as collapses need; and thinned to about `faces`, if given."""
    cut, source = igl.split_nonmanifold(mesh.faces)
    return decimate(Mesh(mesh.vertices[source], cut), faces) if faces else Mesh(mesh.vertices[source], cut)


def watertight(mesh: Mesh, resolution: int = 1000) -> Mesh:
    """A closed surface just outside any polygon soup, without its inner parts. It has a few times `resolution` faces.

    On a grid, the soup is thickened and its hollows are filled. That solid's surface is then drawn half way back.
    """
    low, extent = mesh.vertices.min(axis=0), np.ptp(mesh.vertices, axis=0)
    step = np.sqrt(extent @ extent[NEXT] / resolution + (extent.max() / 200) ** 2)
    shape = np.ceil(extent / step).astype(int) + 5
    grid = low + step * (np.indices(shape).T.reshape(-1, 3) - 2)  # x runs fastest
    field = np.linalg.norm(grid - closest(mesh, grid)[1], axis=1) - 0.9 * step
    solid = binary_fill_holes(field.reshape(shape[::-1]) < 0).ravel()
    vertices, faces = igl.marching_cubes(np.where(solid, -1, 1) * np.abs(field).clip(step / 50), grid, *shape, 0.0)[:2]
    return orient(Mesh((vertices + closest(mesh, vertices)[1]) / 2, faces), all_outwards=True)


def is_soup(mesh: Mesh) -> bool:
    """Whether a repaired mesh is polygon soup, a set of loose or crossing sheets, as CAD models often are."""
    if (mesh.edge_degrees > 2).mean() > 0.01:
        return True
    if mesh.components.max() < MAX_PIECES:
        return False
    return bool(mesh.components.max() - inner_sheets(orient(mesh, all_outwards=True)).sum() >= MAX_PIECES)


def with_cavities(skin: Mesh, mesh: Mesh) -> Mesh:
    """The `watertight` skin of a mesh, with the mesh's cavities put back: the inner sheets that face inwards."""
    outwards = orient(mesh, all_outwards=True)
    walls = inner_sheets(outwards)[mesh.sheets] & (outwards.faces != mesh.faces).any(axis=1)
    if not walls.any():
        return skin
    cavities = mesh.submesh(walls)
    return Mesh(np.r_[skin.vertices, cavities.vertices], np.r_[skin.faces, cavities.faces + len(skin.vertices)])


def closest(mesh: Mesh, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each of `points` (N, 3), the nearest face of `mesh` (N,) and the nearest point on it (N, 3)."""
    _, face, point = igl.point_mesh_squared_distance(np.ascontiguousarray(points), mesh.vertices, mesh.faces)
    return face, point


def sliver_share(mesh: Mesh) -> float:
    corners = mesh.vertices[mesh.faces]
    longest = np.square(corners - corners[:, NEXT]).sum(axis=2).max(axis=1)
    return float((2 * mesh.areas <= SLIVER * longest).mean())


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
