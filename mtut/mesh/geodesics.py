"""Distances along a surface, farthest point sampling, and Voronoi patches."""

from collections.abc import Callable
from functools import cache

import numpy as np
import potpourri3d
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from mtut import check_choice
from mtut.mesh.core import Mesh

Distances = Callable[[int], np.ndarray]  # from a source to every point


def geodesics(mesh: Mesh, method: str = "heat") -> Distances:
    """A function from a source vertex to its distance (V,) from every vertex.

    "heat" is the heat method (Crane et al. 2013), and "edges" the shortest path along edges. No path joins
    separate pieces, so between them the distance is the straight line. No result is shorter than that line.
    """
    check_choice("geodesic method", method, ("heat", "edges"))

    @cache
    def piece(number: int) -> tuple[np.ndarray, Distances]:
        inside = mesh.components == number
        part = mesh.submesh(inside[mesh.faces[:, 0]])
        if method == "heat" and part.areas.any():
            solver = potpourri3d.MeshHeatMethodDistanceSolver(part.vertices, part.faces)
            return np.flatnonzero(inside), solver.compute_distance
        graph = csr_array((part.edge_lengths, part.edges.T), shape=(len(part.vertices),) * 2)
        return np.flatnonzero(inside), lambda source: dijkstra(graph, directed=False, indices=source)

    columns = np.ascontiguousarray(mesh.vertices.T)

    def distances(source: int) -> np.ndarray:
        members, along_surface = piece(mesh.components[source])
        result = np.sqrt(np.square(columns - columns[:, source, None]).sum(axis=0))
        result[members] = np.fmax(result[members], along_surface(int(members.searchsorted(source))))
        result[source] = 0
        return result

    return distances


def farthest_points(distances: Distances, start: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Pick `count` points, each the farthest from all before it, and repeat the list if the points run out.

    Returns the points (count,) and rho (V, count), every point's distance from each of them.
    """
    chosen, columns = [start], [distances(start)]
    nearest = columns[0].copy()
    while len(chosen) < min(count, len(nearest)):
        chosen.append(int(nearest.argmax()))
        columns.append(distances(chosen[-1]))
        np.minimum(nearest, columns[-1], out=nearest)
    again = np.arange(count) % len(chosen)
    return np.array(chosen)[again], np.array(columns)[again].T


def outermost_vertex(mesh: Mesh) -> int:
    """The vertex farthest from the surface's centroid: a start that depends on the shape alone."""
    return int(np.linalg.norm(mesh.vertices - mesh.areas @ mesh.centres / mesh.areas.sum(), axis=1).argmax())


def voronoi(rho: np.ndarray) -> np.ndarray:
    """(V,) each vertex's patch: its nearest seed, from distances `rho` (V, seeds). NGD-Transformer's Eq. 1.

    The patches cover the mesh and do not overlap, as Eq. 2a and Eq. 2b ask.
    """
    return rho.argmin(axis=1)
