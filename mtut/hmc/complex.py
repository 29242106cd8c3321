"""Lift a mesh to a combinatorial complex: cells of ranks 0, 1 and 2, and five neighbourhoods."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from mtut import MtutError
from mtut.mesh import NEXT, PREVIOUS, Mesh

# Each neighbourhood matrix, with the rank of its rows and the rank of its columns.
NEIGHBOURHOODS = {
    "adjacency_0": (0, 0),  # A_up,0: vertices on one edge
    "adjacency_1": (1, 1),  # A_up,1: edges on one face
    "coadjacency_2": (2, 2),  # A_down,2: faces on one edge
    "incidence_1": (0, 1),  # B_1: the vertex is on the edge
    "incidence_2": (1, 2),  # B_2: the edge is on the face
}
MAX_FACES_ON_EDGE = 64  # k faces on one edge make k (k - 1) pairs


@dataclass(frozen=True)
class Complex:
    """A mesh's vertices, edges and faces as cells, in the mesh's order, with their neighbourhoods.

    `pairs[name]` is (2, P): the row and the column of each 1 in that neighbourhood's matrix. Those of
    "incidence_2" go face by face, three to a face; the others are in no set order.
    """

    mesh: Mesh
    pairs: dict[str, np.ndarray]

    @property
    def sizes(self) -> tuple[int, int, int]:
        """(V, E, F), the number of cells of each rank."""
        return len(self.mesh.vertices), len(self.mesh.edges), len(self.mesh.faces)

    def matrix(self, name: str) -> csr_array:
        """One of `NEIGHBOURHOODS` as a sparse matrix of zeros and ones."""
        rows, columns = self.pairs[name]
        shape = tuple(self.sizes[rank] for rank in NEIGHBOURHOODS[name])
        return csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape=shape)


def lift(mesh: Mesh) -> Complex:
    """The complex of a mesh whose faces are distinct triangles, as `repair` leaves them."""
    edges, sides = mesh.edges, mesh.face_edges
    pairs = {
        "adjacency_0": _both_ways(*edges.T),
        "adjacency_1": _both_ways(sides.ravel(), sides[:, NEXT].ravel()),
        "coadjacency_2": _both_ways(*_faces_sharing_an_edge(mesh)),
        "incidence_1": np.stack([edges.ravel(), np.arange(edges.size) // 2]),
        "incidence_2": np.stack([sides.ravel(), np.arange(sides.size) // 3]),
    }
    return Complex(mesh, pairs)


def _faces_sharing_an_edge(mesh: Mesh) -> np.ndarray:
    """(2, P) each such pair once. Once the sides are sorted by edge, those on one edge are 1, 2, ... places apart."""
    if (most := mesh.edge_degrees.max()) > MAX_FACES_ON_EDGE:
        raise MtutError(f"{most} faces share one edge, which is over HMC's limit of {MAX_FACES_ON_EDGE}")
    side = np.argsort(mesh.face_edges.ravel())
    edge = mesh.face_edges.ravel()[side]
    found = [np.empty((2, 0), np.int64)]
    for gap in range(1, most):
        at = np.flatnonzero(edge[gap:] == edge[:-gap])
        found.append(np.stack([side[at], side[at + gap]]))
    sides = np.concatenate(found, axis=1)
    apex = mesh.faces[:, PREVIOUS].ravel()[sides]  # the corner opposite each side
    if (apex[0] == apex[1]).any() or (mesh.edges[:, 0] == mesh.edges[:, 1]).any():
        raise MtutError("a face is repeated or repeats a corner, so it is not a valid cell: `repair` the mesh first")
    return sides // 3


def _both_ways(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.concatenate([one, other, other, one]).reshape(2, -1)
