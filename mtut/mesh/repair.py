"""Turn the triangles of a file into one clean surface, keeping the map back to the file's faces."""

import numpy as np
from scipy.spatial import KDTree

from mtut import MtutError
from mtut.mesh.core import NEXT, Mesh, connected, sum_rows

SEAM = 1e-4  # boundary vertices nearer than this share of the median edge differ by rounding alone


def repair(mesh: Mesh) -> Mesh:
    """Weld, close seams, drop repeated faces and wind outwards. A clean mesh comes back unchanged."""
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
    distance, other = KDTree(mesh.vertices[boundary]).query(
        mesh.vertices[boundary], k=8, distance_upper_bound=tolerance
    )
    one, rank = np.nonzero(np.isfinite(distance))
    cluster = connected(len(mesh.vertices), boundary[one], boundary[other[one, rank]])
    return _merge(mesh, first_equal_row(cluster[:, None]))


def drop_repeated_faces(mesh: Mesh) -> Mesh:
    """Keep the first of the faces on the same three vertices, whatever their winding."""
    twin = first_equal_row(np.sort(mesh.faces, axis=1))
    return mesh if (twin == np.arange(len(twin))).all() else _keep(mesh, mesh.faces, twin)


def orient(mesh: Mesh) -> Mesh:
    """Wind the faces consistently, with normals pointing out.

    A sheet is a set of faces joined by edges of degree 2. It faces out when the volume that it sweeps, seen
    from the middle of its piece, is positive. A flat sheet keeps the winding of most of its area, and
    a one-sided sheet, such as a Moebius strip, is left as it is.
    """
    count = len(mesh.faces)
    # Node f is face f as it is, and node f + count is face f flipped. Link the versions that agree:
    # two neighbours agree when they run along their shared edge in opposite directions.
    (f, g), starts = mesh.hinges // 3, mesh.faces.ravel()[mesh.hinges]
    clash = (starts[0] == starts[1]) * count
    version = connected(2 * count, np.r_[f, f + count], np.r_[g + clash, g + count - clash]).reshape(2, -1)
    sheet, sign = version.min(axis=0), np.sign(version[1] - version[0])

    piece = mesh.components[mesh.faces[:, 0]]
    moment = sum_rows(mesh.centres * mesh.areas[:, None], piece, piece.max() + 1)
    arm = mesh.centres - (moment / np.maximum(np.bincount(piece, mesh.areas), 1e-300)[:, None])[piece]
    volume = np.bincount(sheet, sign * (arm * mesh.area_vectors).sum(axis=1))
    flat = np.abs(volume) <= 1e-6 * np.bincount(sheet, np.linalg.norm(arm, axis=1) * mesh.areas)
    outward = np.where(flat, np.bincount(sheet, sign * mesh.areas), volume) >= 0
    flip = np.where(outward[sheet], sign < 0, sign > 0)
    if not flip.any():
        return mesh
    faces = np.where(flip[:, None], mesh.faces[:, ::-1], mesh.faces)
    return Mesh(mesh.vertices, faces, mesh.origin, mesh.stand_in)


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
    """Replace each vertex v by `into[v]`. A face that collapses takes the nearest remaining one as its stand-in."""
    faces = into[mesh.faces]
    collapsed = (faces == faces[:, NEXT]).any(axis=1)
    if collapsed.all():
        raise MtutError("no face has three distinct corners")
    stand_in = np.arange(len(faces))
    if collapsed.any():
        nearest = KDTree(mesh.centres[~collapsed]).query(mesh.centres[collapsed])[1]
        stand_in[collapsed] = np.flatnonzero(~collapsed)[nearest]
    return _keep(mesh, faces, stand_in)


def _keep(mesh: Mesh, faces: np.ndarray, stand_in: np.ndarray) -> Mesh:
    """Keep the `faces` that stand in for themselves, and the vertices that they use, both in order."""
    kept = stand_in == np.arange(len(faces))
    used = np.bincount(faces[kept].ravel(), minlength=len(mesh.vertices)) > 0
    vertex_number, face_number = np.cumsum(used) - 1, np.cumsum(kept) - 1
    return Mesh(
        mesh.vertices[used],
        vertex_number[faces[kept]],
        mesh.origin[kept],
        face_number[stand_in[mesh.stand_in]],
    )
