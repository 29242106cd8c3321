"""Turn the triangles of a file into one clean surface, keeping the map back to the file's faces."""

import numpy as np
from scipy.spatial import KDTree

from mtut import MtutError
from mtut.mesh.core import NEXT, Mesh, connected
from mtut.mesh.winding import orient

SEAM = 1e-4  # boundary vertices nearer than this share of the median edge differ by rounding alone


def repair(mesh: Mesh) -> Mesh:
    """Weld, close seams, drop repeated faces and wind consistently. A clean mesh comes back unchanged."""
    return orient(drop_repeated_faces(close_seams(drop_repeated_faces(weld(mesh)))))


def weld(mesh: Mesh) -> Mesh:
    """Merge vertices with equal coordinates; drop the faces that this collapses, and unused vertices."""
    return _merge(mesh, first_equal_row(mesh.vertices))


def close_seams(mesh: Mesh) -> Mesh:
    """Merge boundary vertices that almost coincide, as CAD exports leave them."""
    boundary = np.unique(mesh.edges[mesh.edge_degrees == 1])
    if not len(boundary):
        return mesh
    tolerance = SEAM * np.median(mesh.edge_lengths)
    points = mesh.vertices[boundary]
    distance, other = KDTree(points).query(points, k=8, distance_upper_bound=tolerance)
    one, rank = np.nonzero(np.isfinite(distance))
    cluster = connected(len(mesh.vertices), boundary[one], boundary[other[one, rank]])
    return _merge(mesh, first_equal_row(cluster[:, None]))


def drop_repeated_faces(mesh: Mesh) -> Mesh:
    """Keep the first of the faces on the same three vertices, whatever their winding."""
    twin = first_equal_row(np.sort(mesh.faces, axis=1))
    return mesh if (twin == np.arange(len(twin))).all() else _keep(mesh, mesh.faces, twin)


def remove_debris(mesh: Mesh) -> Mesh:
    """Drop the smallest sheets: up to 1.5% of the area, or up to 10% if none of them has over 0.1%.

    A dropped face takes the nearest remaining one as its stand-in. A mesh with no debris comes back unchanged.
    """
    shares = np.bincount(mesh.sheets, mesh.areas) / mesh.areas.sum()
    ascending = np.sort(shares)
    with_smaller = np.cumsum(ascending)[ascending.searchsorted(shares * (1 + 1e-6), "right") - 1]  # and with equals
    debris = (with_smaller <= 0.015) | ((with_smaller <= 0.1) & (shares <= 0.001))
    return _drop(mesh, mesh.faces, debris[mesh.sheets]) if debris.any() else mesh


def first_equal_row(rows: np.ndarray) -> np.ndarray:
    """(N,) for each of `rows` (N, d), the number of the first row that equals it."""
    keys = np.zeros(len(rows), np.uint64)  # sorting by a 64-bit hash is several times quicker than by d columns
    for column in rows.T:
        keys ^= (column + 0.0).view(np.uint64)  # -0.0 becomes 0.0
        for _ in range(2):
            keys = (keys ^ keys >> 32) * 0x9E3779B97F4A7C15
    order = keys.argsort()
    ordered = rows[order]
    starts = np.r_[True, (ordered[1:] != ordered[:-1]).any(axis=1)]
    first = np.empty_like(order)
    first[order] = np.minimum.reduceat(order, np.flatnonzero(starts))[np.cumsum(starts) - 1]
    return first


def _merge(mesh: Mesh, into: np.ndarray) -> Mesh:
    """Replace each vertex v by `into[v]`, and drop the faces that this collapses."""
    faces = into[mesh.faces]
    collapsed = (faces == faces[:, NEXT]).any(axis=1)
    if collapsed.all():
        raise MtutError("no face has three distinct corners")
    return _drop(mesh, faces, collapsed)


def _drop(mesh: Mesh, faces: np.ndarray, dropped: np.ndarray) -> Mesh:
    """Keep the `faces` that are not `dropped` (F,). The nearest of them stands in for each that is."""
    stand_in = np.arange(len(faces))
    if dropped.any():
        nearest = KDTree(mesh.centres[~dropped]).query(mesh.centres[dropped])[1]
        stand_in[dropped] = np.flatnonzero(~dropped)[nearest]
    return _keep(mesh, faces, stand_in)


def _keep(mesh: Mesh, faces: np.ndarray, stand_in: np.ndarray) -> Mesh:
    """Keep the `faces` that stand in for themselves, and the vertices that they use, both in order."""
    kept = stand_in == np.arange(len(faces))
    used = np.bincount(faces[kept].ravel(), minlength=len(mesh.vertices)) > 0
    vertex_number, face_number = np.cumsum(used) - 1, np.cumsum(kept) - 1
    new_stand_in = face_number[stand_in[mesh.stand_in]]
    return Mesh(mesh.vertices[used], vertex_number[faces[kept]], mesh.origin[kept], new_stand_in)
