"""Remeshing: give a surface new triangles, and map between the old ones and the new."""

import igl
import numpy as np

from mtut.mesh.core import NEXT, Mesh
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
    # Collapses need a manifold, so the surface is cut where it is not one.
    cut, source = igl.split_nonmanifold(mesh.faces)
    fine = Mesh(mesh.vertices[source], cut)
    if len(fine.faces) > max(DENSE, 20 * faces):
        from mtut.mesh.decimate import decimate  # numba is slow to import

        mesh = fine = decimate(fine, max(DENSE // 4, 10 * faces))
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


def watertight(mesh: Mesh, resolution: int = 1000) -> Mesh:
    """A closed surface just outside any polygon soup, without its inner parts (Huang et al. 2018)."""
    import point_cloud_utils  # slow to import

    arrays = np.array(mesh.vertices), mesh.faces.astype(np.int32)
    return orient(Mesh(*point_cloud_utils.make_mesh_watertight(*arrays, resolution, seed=1)), all_outwards=True)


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
