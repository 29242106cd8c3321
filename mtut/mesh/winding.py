"""Which way the faces are wound, and so which side of the surface is outside."""

import igl
import numpy as np

from mtut.mesh.core import NEXT, Mesh, connected, sum_rows

OPEN = 0.1  # a sheet is open if capping its holes would add this share to its area
CONSISTENT = 0.75  # the file's winding counts if this share of a sheet's area agrees on it


def orient(mesh: Mesh, all_outwards: bool = False) -> Mesh:
    """Wind each of the mesh's `sheets` consistently.

    A closed sheet is wound outwards, so that its volume is positive. Two kinds of sheet keep the winding of the file,
    unless `all_outwards` is set: an open one, since only that tells a dent from a bump, and one inside another, since
    only that tells a cavity from an inclusion. A one-sided sheet, such as a Moebius strip, is left as it is.
    """
    # Node f is face f as it is, and node f + count is face f flipped. Link the versions that agree:
    # two neighbours agree when they run along their shared edge in opposite directions.
    count, sheet = len(mesh.faces), mesh.sheets
    (f, g), starts = mesh.hinges // 3, mesh.faces.ravel()[mesh.hinges]
    clash = (starts[0] == starts[1]) * count
    version = connected(2 * count, np.r_[f, f + count], np.r_[g + clash, g + count - clash]).reshape(2, -1)
    sign = np.sign(version[1] - version[0])  # flipping the faces with -1 makes a sheet consistent

    # Each sheet's `direction` says whether it is then right (+1) or must be flipped as a whole (-1).
    piece = mesh.components[mesh.faces[:, 0]]
    moment = sum_rows(mesh.centres * mesh.areas[:, None], piece, piece.max() + 1)
    arm = mesh.centres - (moment / np.maximum(np.bincount(piece, mesh.areas), 1e-300)[:, None])[piece]
    volume = np.bincount(sheet, sign * (arm * mesh.area_vectors).sum(axis=1))
    flat = np.abs(volume) <= 1e-6 * np.bincount(sheet, np.linalg.norm(arm, axis=1) * mesh.areas)
    areas, majority = np.bincount(sheet, mesh.areas), np.bincount(sheet, sign * mesh.areas)
    as_in_file = np.where(majority >= 0, 1, -1)
    direction = np.where(flat, as_in_file, np.where(volume >= 0, 1, -1))
    outwards = _flipped(mesh, sign * direction[sheet] < 0)
    if all_outwards or (direction == as_in_file).all():
        return outwards

    consistent, is_open = np.abs(majority) >= (2 * CONSISTENT - 1) * areas, _open_sheets(outwards, sheet)
    direction = np.where(consistent & is_open, as_in_file, direction)
    inverted = direction[areas.argmax()] * as_in_file[areas.argmax()]  # -1 if the whole file is inside out
    direction = np.where(consistent & inner_sheets(outwards), as_in_file * inverted, direction)
    return _flipped(mesh, sign * direction[sheet] < 0)


def inner_sheets(mesh: Mesh) -> np.ndarray:
    """(S,) which sheets are closed and lie wholly inside the rest, for a mesh that is wound `all_outwards`."""
    sheet, areas = mesh.sheets, np.bincount(mesh.sheets, mesh.areas)
    inner = ~_open_sheets(mesh, sheet)
    inner[areas.argmax()] = False
    faces = np.flatnonzero(inner[sheet] & (mesh.areas > 0))
    if len(faces):
        # Just outside a closed sheet, its own winding number is 0. So a value near 1 comes from a sheet around it.
        points = mesh.centres[faces] + 0.01 * mesh.area_vectors[faces] / np.sqrt(mesh.areas[faces, None])
        middle = mesh.vertices.mean(axis=0)  # libigl works in single precision
        outside = igl.fast_winding_number(mesh.vertices - middle, mesh.faces, points - middle) < 0.5
        inner[sheet[faces[outside]]] = False
    return inner


def _open_sheets(mesh: Mesh, sheet: np.ndarray) -> np.ndarray:
    """(S,) for a consistently wound mesh. Each loop of boundary sides is capped by its vector area."""
    face, k = np.nonzero(mesh.edge_degrees[mesh.face_edges] != 2)
    start, end = mesh.faces[face, k], mesh.faces[:, NEXT][face, k]
    loop = connected(len(mesh.vertices), start, end)[start]
    _, first, cap = np.unique(np.c_[sheet[face], loop], axis=0, return_index=True, return_inverse=True)
    a, b = (mesh.vertices[corner] - mesh.vertices[start[first][cap]] for corner in (start, end))
    cap_areas = np.linalg.norm(sum_rows(np.cross(a, b) / 2, cap, len(first)), axis=1)
    return np.bincount(sheet[face[first]], cap_areas, sheet.max() + 1) >= OPEN * np.bincount(sheet, mesh.areas)


def _flipped(mesh: Mesh, flip: np.ndarray) -> Mesh:
    faces = np.where(flip[:, None], mesh.faces[:, ::-1], mesh.faces)
    return Mesh(mesh.vertices, faces, mesh.origin, mesh.stand_in) if flip.any() else mesh
