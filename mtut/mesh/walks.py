"""Random walks along a mesh's edges (Lahav and Tal 2020), for MeshWalker, AttWalk and MME's gate."""

import numba
import numpy as np

from mtut.mesh.core import Mesh

JUMP = 0.01  # the probability, at each step, of starting again anywhere


def neighbour_lists(mesh: Mesh) -> tuple[np.ndarray, np.ndarray]:
    """Vertex v's neighbours, in rising order, are `neighbours[starts[v] : starts[v + 1]]`: (V + 1,) and (2 E,)."""
    count, (first, second) = len(mesh.vertices), mesh.edges.T
    vertex, neighbours = np.divmod(np.sort(np.concatenate([first * count + second, second * count + first])), count)
    return vertex.searchsorted(np.arange(count + 1)), neighbours


def random_walks(
    starts: np.ndarray, neighbours: np.ndarray, count: int, length: int, rng: np.random.Generator, jump: float = JUMP
) -> np.ndarray:
    """(count, length) vertex numbers. A walk starts anywhere, and steps to a random neighbour that it has not seen.

    At a dead end it goes back the way it came until there is such a neighbour. When its piece of the mesh is used
    up, and otherwise with probability `jump`, it jumps to any vertex and forgets what it has seen.
    """
    return _walk(starts.view(np.uint64), neighbours.view(np.uint64), rng.random((count, length)), jump)


@numba.njit(cache=True, error_model="numpy")
def _walk(starts: np.ndarray, neighbours: np.ndarray, uniform: np.ndarray, jump: float) -> np.ndarray:
    """Each step uses one number of `uniform`: below `jump` it picks a vertex, and above it a neighbour."""
    vertices, (count, length) = len(starts) - 1, uniform.shape
    walks, path = np.empty((count, length), np.int64), np.empty(length, np.int64)
    unseen, seen = np.empty(vertices, np.int64), np.zeros(vertices, np.int64)
    trip = 0  # a vertex counts as seen if `seen` holds this number, so a jump forgets all by raising it
    for walk in range(count):
        depth = here = 0
        for step in range(length):
            u, choices = uniform[walk, step], 0
            if u < jump:
                u, depth = u / jump, 0
            else:
                u = (u - jump) / (1 - jump)
            if depth:
                for at in range(starts[here], starts[here + 1]):
                    unseen[choices] = neighbours[at]
                    choices += seen[neighbours[at]] != trip
            if choices:
                here, depth = unseen[min(int(u * choices), choices - 1)], depth + 1
            elif depth > 1:
                here, depth = path[depth - 2], depth - 1
            else:
                here, depth, trip = min(int(u * vertices), vertices - 1), 1, trip + 1
            walks[walk, step] = path[depth - 1] = here
            seen[here] = trip
    return walks
