"""Assignment 1, after notebooks 01 and 02: HMC beyond triangles. Check it with `python assignments/check.py hmc`."""

import numpy as np
import torch


def lift(polygons, vertices):
    """B_1 (V, E) and B_2 (E, F), as arrays of 0 and 1, for `polygons`: lists of vertex numbers, of any length.

    Number the edges in sorted order of (smaller end, larger end). Beware: a square's diagonal is no edge.
    """
    raise NotImplementedError


def corner_neighbours(b_1, b_2):
    """(F, F) a sixth neighbourhood: 1 where two faces share a vertex but no edge."""
    raise NotImplementedError


def attend(scores, values, target, cells):
    """(cells, d) each cell's attention-weighted sum of the `values` (P, d) of its pairs, from their `scores` (P,).

    `target` (P,) is each pair's cell. Build no (cells, P) matrix. Scores may be in the thousands, and a cell with no
    pair gets zeros.
    """
    raise NotImplementedError
