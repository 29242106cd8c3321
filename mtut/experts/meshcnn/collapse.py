"""MeshCNN's pooling: collapse the weakest edges, and remember which old edges each survivor stands for.

Side k of face f is numbered 3 f + k, and runs from corner k to corner k + 1. Its twin runs back along the same edge.

          p
        b   a         Collapsing e joins u and v. Then a and b are one edge, and so are c and d:
       u--e--v        three edges, two faces and one vertex fewer.
        c   d
          q
"""

from typing import NamedTuple

import igl
import numba
import numpy as np

from mtut.mesh import Mesh


class Surface(NamedTuple):
    """The connectivity of a batch of meshes. Pooling never looks at positions."""

    faces: np.ndarray  # (F, 3) vertices; a vertex where sheets touch has a number for each sheet
    face_edges: np.ndarray  # (F, 3)
    mesh: np.ndarray  # (E,) the mesh that each edge is on, in rising order


def surface_of(mesh: Mesh) -> Surface:
    faces = np.ascontiguousarray(igl.split_nonmanifold(mesh.faces)[0], np.int64)
    return Surface(faces, mesh.face_edges, np.zeros(len(mesh.edges), np.int64))


@numba.njit(cache=True)
def edge_neighbours(surface: Surface) -> np.ndarray:
    """(E, 4) the edges a, b, c, d around each edge. Where a face is missing, they are E."""
    edge, edges = surface.face_edges.ravel(), len(surface.mesh)
    around = np.full((edges, 4), edges)
    for side, e in enumerate(edge):
        column = 0 if around[e, 0] == edges else 2
        around[e, column], around[e, column + 1] = edge[_next(side)], edge[_next(_next(side))]
    return around


def touches_boundary(surface: Surface) -> np.ndarray:
    """(E,) whether an edge has an end on a boundary, so that it can never collapse."""
    on_boundary = np.bincount(surface.face_edges.ravel())[surface.face_edges] == 1
    corners = np.isin(surface.faces, surface.faces[on_boundary])
    return np.bincount(surface.face_edges[corners | np.roll(corners, -1, axis=1)], minlength=len(surface.mesh)) > 0


def collapse(surface: Surface, order: np.ndarray, targets: np.ndarray) -> tuple[Surface, np.ndarray, np.ndarray]:
    """Collapse edges in `order` until mesh m has at most `targets[m]`, or none of its edges can go.

    An edge is refused if it touches a boundary, or if it fails the link condition: p and q must be the only
    neighbours that u and v share. Refused edges are tried again once the others have had their turn.

    Returns the new surface, and pairs (new edge, old edge) that list each new edge's group.
    """
    corner, edge = surface.faces.flatten(), surface.face_edges.flatten()
    excess = np.bincount(surface.mesh) - targets
    kept_faces, merged_into = _collapse(corner, edge, surface.mesh, order, excess)
    kept = merged_into[:, 0] < 0
    renumber, (survivor, old) = np.cumsum(kept) - 1, _groups(merged_into)
    faces, face_edges = corner.reshape(-1, 3)[kept_faces], renumber[edge.reshape(-1, 3)[kept_faces]]
    return Surface(faces, face_edges, surface.mesh[kept]), renumber[survivor], old


@numba.njit(cache=True)
def _next(side: int) -> int:
    return side - 2 if side % 3 == 2 else side + 1


@numba.njit(cache=True)
def _collapse(
    corner: np.ndarray, edge: np.ndarray, mesh: np.ndarray, order: np.ndarray, excess: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Edits `corner` and `edge` (3 F,) in place. `excess` counts the edges that each mesh has yet to lose.

    Returns which faces are left, and (E, 2) the one or two edges that each removed edge was merged into, or -1.
    """
    degree, twin, side_of = np.bincount(edge), np.full(len(edge), -1), np.full(len(mesh), -1)
    for h, e in enumerate(edge):
        t, side_of[e] = side_of[e], h
        if t >= 0 and degree[e] == 2 and corner[h] == corner[_next(t)] and corner[t] == corner[_next(h)]:
            twin[h], twin[t] = t, h
    kept_faces, merged_into = np.ones(len(edge) // 3, np.bool_), np.full((len(mesh), 2), -1)
    mark, stamp = np.full(corner.max() + 1, -1), 0  # the neighbours of u are marked with a new stamp for each edge
    ring, changed = np.empty(len(edge), np.int64), True
    while changed:
        changed = False
        for e in order:
            h = side_of[e]
            if excess[mesh[e]] <= 0 or merged_into[e, 0] >= 0 or twin[h] < 0:
                continue
            t, stamp, shared = twin[h], stamp + 1, 0
            valence_u = _fan(h, twin, ring)
            for side in ring[:valence_u]:
                mark[corner[_next(side)]] = stamp
            valence_v = _fan(t, twin, ring)
            for side in ring[:valence_v]:
                shared += mark[corner[_next(side)]] == stamp
            if shared != 2 or valence_u + valence_v <= 6:  # two ends of valence 3 belong to a tetrahedron
                continue
            u = corner[h]
            for side in ring[:valence_v]:
                corner[side] = u
            for column, side in enumerate((h, t)):
                a, b = twin[_next(side)], twin[_next(_next(side))]  # the outer sides, which now meet
                merged_into[e, column] = merged_into[edge[b], 0] = edge[a]
                twin[a], twin[b] = b, a
                edge[b], side_of[edge[a]] = edge[a], a
                kept_faces[side // 3] = False
            excess[mesh[e]] -= 3
            changed = True
    return kept_faces, merged_into


@numba.njit(cache=True)
def _fan(first: int, twin: np.ndarray, ring: np.ndarray) -> int:
    """Fill `ring` with the sides that leave the same vertex as `first`, and count them; 0 on a boundary."""
    side, count = first, 0
    while side >= 0:
        ring[count] = side
        count += 1
        side = twin[_next(_next(side))]
        if side == first:
            return count
    return 0


@numba.njit(cache=True)
def _groups(merged_into: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs (survivor, old edge), each once, found by a depth-first search from every old edge."""
    survivors = []
    old_edges = []
    reached, stack = np.full(len(merged_into), -1), np.empty(len(merged_into), np.int64)
    for old in range(len(merged_into)):
        stack[0], depth = old, 1
        while depth:
            depth -= 1
            e = stack[depth]
            if merged_into[e, 0] < 0:
                survivors.append(e)
                old_edges.append(old)
            for target in (merged_into[e, 0], merged_into[e, 1]):
                if target >= 0 and reached[target] != old:
                    stack[depth], reached[target] = target, old
                    depth += 1
    return np.array(survivors), np.array(old_edges)
