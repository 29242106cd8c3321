"""The `Mesh` type: two arrays, and what follows from them."""

import hashlib
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from mtut import MtutError

NEXT, PREVIOUS = [1, 2, 0], [2, 0, 1]  # a triangle's corners, turned by one step each way


class Mesh:
    """A triangle mesh that remembers the faces of the file it came from. Its arrays are read-only.

    Attributes:
        vertices: (V, 3) positions.
        faces: (F, 3) vertex numbers, anticlockwise seen from outside.
        origin: (F,) the file face that each triangle was cut from, so `file_labels[origin]` labels the mesh.
        stand_in: (file faces,) the triangle whose label each file face takes, so `labels[stand_in]` labels the
            file. A polygon uses its largest triangle, and a dropped face its duplicate or nearest neighbour.
    """

    def __init__(
        self, vertices: ArrayLike, faces: ArrayLike, origin: ArrayLike | None = None, stand_in: ArrayLike | None = None
    ) -> None:
        self.vertices, self.faces = _frozen(vertices, np.float64), _frozen(faces, np.int64)
        if not self.faces.size:
            raise MtutError("there are no faces (a point cloud is not a mesh)")
        if self.vertices.shape[1:] != (3,) or self.faces.shape[1:] != (3,):
            shapes = f"{self.vertices.shape} and {self.faces.shape}"
            raise MtutError(f"vertices must be (V, 3) and faces (F, 3), not {shapes}")
        if not np.array_equal(self.faces, faces):
            raise MtutError("faces must hold whole numbers")
        if not np.isfinite(self.vertices).all():
            bad = np.flatnonzero(~np.isfinite(self.vertices).all(axis=1))[0]
            raise MtutError(f"vertex {bad} (counting from 0) has a NaN or infinite coordinate")
        self.origin = _frozen(np.arange(len(self.faces)) if origin is None else origin, np.int64)
        self.stand_in = _frozen(np.arange(len(self.faces)) if stand_in is None else stand_in, np.int64)
        if self.faces.min() < 0 or self.faces.max() >= len(self.vertices):
            bad = self.origin[((self.faces < 0) | (self.faces >= len(self.vertices))).any(axis=1)][0]
            raise MtutError(f"face {bad} (counting from 0) has an index out of range of {len(self.vertices)} vertices")

    def __repr__(self) -> str:
        return f"Mesh({len(self.vertices)} vertices, {len(self.faces)} faces)"

    def moved(self, vertices: ArrayLike) -> "Mesh":
        """The same faces on new positions (V, 3)."""
        return Mesh(vertices, self.faces, self.origin, self.stand_in)

    def submesh(self, keep: np.ndarray) -> "Mesh":
        """The faces in the mask `keep` (F,), as a new mesh with no map to the file."""
        used, faces = np.unique(self.faces[keep], return_inverse=True)
        return Mesh(self.vertices[used], faces.reshape(-1, 3))

    def renumbered(self, rng: np.random.Generator) -> "Mesh":
        """The same surface with its vertices, faces and corners listed in a random order."""
        vertex_order, face_order = rng.permutation(len(self.vertices)), rng.permutation(len(self.faces))
        faces = np.argsort(vertex_order)[self.faces[face_order]]
        faces = np.take_along_axis(faces, (np.arange(3) + rng.integers(3, size=(len(faces), 1))) % 3, axis=1)
        stand_in = np.argsort(face_order)[self.stand_in]
        return Mesh(self.vertices[vertex_order], faces, self.origin[face_order], stand_in)

    @cached_property
    def _edge_table(self) -> tuple[np.ndarray, np.ndarray]:
        start, end, count = self.faces, self.faces[:, NEXT], len(self.vertices)
        # Each pair of vertices is encoded as one integer, so that `unique` finds the distinct edges.
        keys, sides = np.unique(np.minimum(start, end) * count + np.maximum(start, end), return_inverse=True)
        return np.stack(np.divmod(keys, count), axis=1), sides.reshape(-1, 3)

    @property
    def edges(self) -> np.ndarray:
        """(E, 2) vertex pairs, the smaller first, in dictionary order. All edge values follow this order."""
        return self._edge_table[0]

    @property
    def face_edges(self) -> np.ndarray:
        """(F, 3) the edge on each side of each face. Side k runs from corner k to corner k + 1."""
        return self._edge_table[1]

    @cached_property
    def edge_degrees(self) -> np.ndarray:
        """(E,) faces on each edge: 1 on a boundary, 2 inside a surface, more where it is non-manifold."""
        return np.bincount(self.face_edges.ravel())

    @cached_property
    def edge_lengths(self) -> np.ndarray:
        """(E,) in the mesh's units."""
        return np.linalg.norm(np.subtract(*self.vertices[self.edges.T]), axis=1)

    @cached_property
    def hinges(self) -> np.ndarray:
        """(2, H) the two sides of each hinge, an edge that two faces share. Side k of face f is numbered 3 f + k."""
        by_edge = np.argsort(self.face_edges.ravel())
        first = (np.cumsum(self.edge_degrees) - 2)[self.edge_degrees == 2]
        return np.stack([by_edge[first], by_edge[first + 1]])

    @cached_property
    def hinge_edges(self) -> np.ndarray:
        """(H,) the edge that each of the `hinges` lies on."""
        return self.face_edges.ravel()[self.hinges[0]]

    @cached_property
    def area_vectors(self) -> np.ndarray:
        """(F, 3) each face's normal, scaled to its area."""
        a, b, c = self.vertices[self.faces.T]
        return np.cross(b - a, c - a) / 2

    @cached_property
    def areas(self) -> np.ndarray:
        """(F,) face areas."""
        return np.linalg.norm(self.area_vectors, axis=1)

    @cached_property
    def centres(self) -> np.ndarray:
        """(F, 3) face centroids."""
        return self.vertices[self.faces.T].mean(axis=0)

    @cached_property
    def components(self) -> np.ndarray:
        """(V,) the connected piece that each vertex is on, numbered from 0."""
        return connected(len(self.vertices), *self.edges.T)

    @cached_property
    def sheets(self) -> np.ndarray:
        """(F,) the sheet that each face is on, numbered from 0. A sheet is a set of faces joined by hinges."""
        return connected(len(self.faces), *self.hinges // 3)

    @cached_property
    def digest(self) -> str:
        """A hash of the vertices and faces, in their order."""
        return hashlib.sha256(self.vertices.tobytes() + self.faces.tobytes()).hexdigest()[:20]


def connected(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Label the connected components of `count` nodes, where `first[i]` is linked to `second[i]`."""
    links = coo_array((np.ones(len(first), dtype=bool), (first, second)), shape=(count, count))
    return connected_components(links, directed=False)[1]


def sum_rows(rows: np.ndarray, group: np.ndarray, count: int) -> np.ndarray:
    """Add up `rows` (N, d) by `group` (N,), giving (count, d)."""
    return np.stack([np.bincount(group, column, count) for column in rows.T], axis=1)


def _frozen(values: ArrayLike, dtype: type) -> np.ndarray:
    array: np.ndarray = np.array(values, dtype=dtype, order="C")
    array.flags.writeable = False
    return array
