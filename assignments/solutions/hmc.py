"""Assignment 1, after notebooks 01 and 02: HMC beyond triangles. Check it with `python assignments/check.py hmc`."""

import numpy as np
import torch


def lift(polygons, vertices):
    """B_1 (V, E) and B_2 (E, F), as arrays of 0 and 1, for `polygons`: lists of vertex numbers, of any length.

    Number the edges in sorted order of (smaller end, larger end). Beware: a square's diagonal is no edge.
    """
    sides = [{tuple(sorted((p[k - 1], p[k]))) for k in range(len(p))} for p in polygons]
    edges = sorted(set().union(*sides))
    b_1 = np.array([[v in edge for edge in edges] for v in range(vertices)], int)
    return b_1, np.array([[edge in own for own in sides] for edge in edges], int)


def corner_neighbours(b_1, b_2):
    """(F, F) a sixth neighbourhood: 1 where two faces share a vertex but no edge."""
    corners = b_1 @ b_2
    return ((corners.T @ corners > 0) & (b_2.T @ b_2 == 0)).astype(int)


def attend(scores, values, target, cells):
    """(cells, d) each cell's attention-weighted sum of the `values` (P, d) of its pairs, from their `scores` (P,).

    `target` (P,) is each pair's cell. Build no (cells, P) matrix. Scores may be in the thousands, and a cell with no
    pair gets zeros.
    """
    top = torch.zeros(cells).scatter_reduce(0, target, scores.detach(), "amax", include_self=False)
    exp = (scores - top[target]).exp()
    weights = exp / torch.zeros(cells).index_add(0, target, exp)[target]
    return torch.zeros(cells, values.shape[1]).index_add(0, target, weights[:, None] * values)
