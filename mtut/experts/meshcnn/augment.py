"""MeshCNN's augmentation: other triangles on the same shape, by changing only where it is flat."""

import numpy as np

from mtut.mesh.core import NEXT, PREVIOUS, Mesh

FLAT = 0.9  # the least cosine between two normals


def flip_and_slide(mesh: Mesh, share: float, rng: np.random.Generator) -> Mesh:
    """Flip about a `share` of the flat edges, and slide twice that share of the flat vertices along an edge."""
    points, faces, count = mesh.vertices, mesh.faces.copy(), len(mesh.vertices)
    normals = mesh.area_vectors / mesh.areas[:, None].clip(1e-30)
    (f, g), (side, other) = mesh.hinges // 3, mesh.hinges
    flat = (normals[f] * normals[g]).sum(axis=1) > FLAT
    # Faces f = (a, b, c) and g = (b, a, d) become (c, a, d) and (d, b, c), if neither folds over and cd is new.
    a, b = faces.ravel()[side], faces[:, NEXT].ravel()[side]
    c, d = faces[:, PREVIOUS].ravel()[side], faces[:, PREVIOUS].ravel()[other]
    diagonal, new = np.minimum(c, d) * count + np.maximum(c, d), np.array([[c, a, d], [d, b, c]])
    corners = points[new]
    upright = (np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]) * normals[f]).sum(axis=2) > 1e-7
    free = flat & upright.all(axis=0) & ~np.isin(diagonal, mesh.edges @ [count, 1])
    # A face can be in one flip only, so its edges draw lots. That drops about three in five.
    lot, best = rng.random(len(f)) * free * (rng.random(len(f)) < 2.5 * share), np.zeros(len(faces))
    np.maximum.at(best, np.r_[f, g], np.r_[lot, lot])
    won = np.flatnonzero((lot > 0) & (lot == best[f]) & (lot == best[g]))
    won = won[np.unique(diagonal[won], return_index=True)[1]]
    faces[f[won]], faces[g[won]] = new[0].T[won], new[1].T[won]

    sliding, towards, order = rng.random(count) < 2 * share, np.arange(count), rng.permutation(faces.size)
    sliding[np.r_[a[~flat], b[~flat], mesh.edges[mesh.edge_degrees != 2].ravel()]] = False
    towards[faces.ravel()[order]] = faces[:, NEXT].ravel()[order]  # each vertex keeps a random one of its neighbours
    return Mesh(points + (points[towards] - points) * (sliding * rng.uniform(0.2, 0.5, count))[:, None], faces)
