"""Geometric features of vertices (6), edges (10) and faces (7). HMC reads them all, and several experts read some.

No feature depends on how vertices, faces or corners are numbered. Arrays here put x, y, z first, as (3, ...),
which lets NumPy work on long rows.
"""

import numpy as np

from mtut.mesh.core import NEXT, PREVIOUS, Mesh

NAMES = (
    ("x", "y", "z", "normal x", "normal y", "normal z"),
    ("dihedral angle", "span", "smaller opposite angle", "larger opposite angle")
    + ("smaller height ratio", "larger height ratio", "side ratio 1", "side ratio 2", "side ratio 3", "side ratio 4"),
    ("area", "normal x", "normal y", "normal z", "smallest angle", "middle angle", "largest angle"),
)
CHANNELS = tuple(map(len, NAMES))
# Those columns by name: on vertices, on edges and on faces.
VERTEX_POSITION, VERTEX_NORMAL = slice(0, 3), slice(3, 6)
DIHEDRAL, SPAN, OPPOSITE_ANGLES, HEIGHT_RATIOS, SIDE_RATIOS = 0, 1, slice(2, 4), slice(4, 6), slice(6, 10)
AREA, FACE_NORMAL, FACE_ANGLES = 0, slice(1, 4), slice(4, 7)

THIN = 1e-6  # if a face is this much thinner than it is long, its normal is unreliable
LOG_RANGE = (1e-2, 1e2)  # ratios are clipped to this before their logarithm

Features = tuple[np.ndarray, np.ndarray, np.ndarray]


def cell_features(mesh: Mesh) -> Features:
    """(V, 6), (E, 10) and (F, 7) features, with the columns of `NAMES`, in the mesh's units and radians.

    The dihedral angle is the turn between two faces' normals: 0 if flat, above 0 if convex, below if concave.
    The span is the distance between the two opposite corners. A ratio is a height or a neighbouring side over
    the edge's own length.

    Sorted pairs are the least and the greatest over all of an edge's faces, be they one, two or more. Without
    exactly two, the edge counts as flat, and its span is the least plus the greatest height. A face with
    no area has a zero normal, and its edges count as flat.
    """
    corner = np.ascontiguousarray(mesh.vertices.T)[:, mesh.faces.T]  # (xyz, k, F)
    side = corner[:, NEXT] - corner  # side k runs from corner k to corner k + 1
    length = np.maximum(_norm(side), 1e-30)  # (k, F)
    cross = _cross(side[:, 0], side[:, 1])  # (xyz, F), twice the area long
    twice_area = _norm(cross)
    solid = twice_area > THIN * length.max(axis=0) ** 2
    cross = cross * solid
    normal = cross / np.maximum(twice_area, 1e-60)
    angle = np.arctan2(twice_area, -_dot(side[:, NEXT], side[:, PREVIOUS]))  # (k, F), opposite side k

    # A vertex's normal is the mean of its faces' normals, weighted by area.
    around = mesh.faces.T.ravel()
    total = np.stack([np.bincount(around, np.tile(axis, 3), len(mesh.vertices)) for axis in cross])
    floor = THIN * np.bincount(around, np.tile(twice_area, 3), len(mesh.vertices)) + 1e-60
    x_0 = np.concatenate([mesh.vertices.T, total / np.maximum(_norm(total), floor)])

    height = twice_area / length
    shorter, longer = np.minimum(length[NEXT], length[PREVIOUS]), np.maximum(length[NEXT], length[PREVIOUS])
    on_sides = np.stack([angle, height, height / length, shorter / length, longer / length])
    # Each of these is (2, E): the least and the greatest value over the edge's faces.
    angles, heights, height_ratios, short_ratios, long_ratios = _extremes_on_edges(mesh, on_sides)
    middle = np.minimum(short_ratios[1], long_ratios[0]), np.maximum(short_ratios[1], long_ratios[0])
    side_ratios = short_ratios[0], *middle, long_ratios[1]  # all four, sorted
    dihedral, span = np.zeros(len(mesh.edges)), heights[0] + heights[1]

    (f, g), (k, m) = np.divmod(mesh.hinges, 3)  # side k of face f meets side m of face g
    hinge = mesh.face_edges[f, k]
    n_f, n_g = normal[:, f], normal[:, g]
    sine = _dot(_cross(n_f, n_g), side[:, k, f]) / length[k, f]
    # Two faces that are folded flat onto each other get +pi, whichever sign rounding would give.
    dihedral[hinge] = np.arctan2(np.where(np.abs(sine) < THIN, 0.0, sine), _dot(n_f, n_g)) * (solid[f] & solid[g])
    span[hinge] = _norm(corner[:, k - 1, f] - corner[:, m - 1, g])
    x_1 = np.stack([dihedral, span, *angles, *height_ratios, *side_ratios])

    x_2 = np.concatenate([twice_area[None] / 2, normal, np.sort(angle, axis=0)])
    return x_0.T, x_1.T, x_2.T


def dihedral_angles(mesh: Mesh) -> np.ndarray:
    """(E,) the `DIHEDRAL` column of the edge features."""
    return cell_features(mesh)[1][:, DIHEDRAL]


def log_scaled(features: Features) -> Features:
    """Replace sizes and ratios by their logarithms, with sizes measured against the mean face.

    Ratios on thin triangles run into the hundreds; as logarithms, half and double are equally far from 1.
    """
    x_0, x_1, x_2 = features[0], features[1].copy(order="K"), features[2].copy(order="K")
    mean_area = x_2[:, AREA].mean()
    x_1[:, SPAN] /= np.sqrt(mean_area)
    x_2[:, AREA] /= mean_area
    for columns in (x_1[:, SPAN], x_1[:, HEIGHT_RATIOS], x_1[:, SIDE_RATIOS], x_2[:, AREA]):
        columns[:] = np.log(columns.clip(*LOG_RANGE))
    return x_0, x_1, x_2


def _extremes_on_edges(mesh: Mesh, on_sides: np.ndarray) -> np.ndarray:
    """(n, 2, E) the least and the greatest of `on_sides` (n, 3, F) over the sides on each edge."""
    shape = len(on_sides), len(mesh.edges)
    where = (np.arange(shape[0])[:, None] * shape[1] + mesh.face_edges.T.ravel()).ravel()
    low, high = np.full(shape, np.inf), np.full(shape, -np.inf)
    np.minimum.at(low.ravel(), where, on_sides.ravel())
    np.maximum.at(high.ravel(), where, on_sides.ravel())
    return np.stack([low, high], axis=1)


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def _norm(a: np.ndarray) -> np.ndarray:
    return np.sqrt(_dot(a, a))


def _cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a[NEXT] * b[PREVIOUS] - a[PREVIOUS] * b[NEXT]
