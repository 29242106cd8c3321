"""MeshCNN's augmentation: retriangulate the flat parts of a mesh, which leaves its shape as it is."""

import numpy as np

from mtut.mesh import NEXT, PREVIOUS, Mesh

FLAT = 0.9  # an edge is flat if the cosine between its faces' normals is above this


def flip_and_slide(mesh: Mesh, share: float, rng: np.random.Generator) -> Mesh:
    """Flip about a `share` of the flat edges, and slide twice that share of the flat vertices along an edge."""
    normals = mesh.area_vectors / mesh.areas[:, None].clip(1e-30)
    f, g = mesh.hinges // 3
    flat = (normals[f] * normals[g]).sum(axis=1) > FLAT  # (H,)
    faces = _flip_edges(mesh, normals, flat, share, rng)

    count = len(mesh.vertices)
    sliding, order = rng.random(count) < 2 * share, rng.permutation(faces.size)
    sliding[mesh.edges[mesh.hinge_edges[~flat]]] = False  # vertices on creases and boundaries stay
    sliding[mesh.edges[mesh.edge_degrees != 2]] = False
    neighbour = np.arange(count)
    neighbour[faces.ravel()[order]] = faces[:, NEXT].ravel()[order]  # the last write wins, so this is a random one
    distance = sliding * rng.uniform(0.2, 0.5, count)
    return Mesh(mesh.vertices + (mesh.vertices[neighbour] - mesh.vertices) * distance[:, None], faces)


def _flip_edges(
    mesh: Mesh, normals: np.ndarray, flat: np.ndarray, share: float, rng: np.random.Generator
) -> np.ndarray:
    """The faces after the flips. A flip turns f = (a, b, c) and g = (b, a, d) into (c, a, d) and (d, b, c)."""
    faces, count = mesh.faces.copy(), len(mesh.vertices)
    (f, g), (side, other_side) = mesh.hinges // 3, mesh.hinges
    a, b = faces.ravel()[side], faces[:, NEXT].ravel()[side]
    c, d = faces[:, PREVIOUS].ravel()[side], faces[:, PREVIOUS].ravel()[other_side]
    new_faces, new_edge = np.array([[c, a, d], [d, b, c]]), np.minimum(c, d) * count + np.maximum(c, d)

    # A flip is allowed if neither new face is upside down, and the edge cd does not exist yet.
    corners = mesh.vertices[new_faces]
    new_normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    upright = ((new_normals * normals[f]).sum(axis=2) > 1e-7).all(axis=0)
    allowed = flat & upright & ~np.isin(new_edge, mesh.edges @ [count, 1])

    # A face can take part in only one flip, so the candidate with the highest random priority on both its faces wins.
    # That rejects about three candidates in five, hence the 2.5.
    priority = rng.random(len(f)) * allowed * (rng.random(len(f)) < 2.5 * share)
    highest = np.zeros(len(faces))
    np.maximum.at(highest, np.r_[f, g], np.r_[priority, priority])
    chosen = np.flatnonzero((priority > 0) & (priority == highest[f]) & (priority == highest[g]))
    chosen = chosen[np.unique(new_edge[chosen], return_index=True)[1]]  # no two flips may make the same edge
    faces[f[chosen]], faces[g[chosen]] = new_faces[0].T[chosen], new_faces[1].T[chosen]
    return faces
