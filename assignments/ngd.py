"""Assignment 2, after notebooks 03 to 05: patches of a given size. Check it with `python assignments/check.py ngd`."""

import numpy as np


def edge_distances(vertices, edges):
    """(V, V) the length of the shortest path along `edges` (E, 2) between any two `vertices` (V, 3).

    Use no graph library. Hint: for each vertex in turn, ask which paths get shorter by going through it.
    """
    raise NotImplementedError


def cover(rho, radius):
    """Seeds (a list) and each vertex's patch (V,), from distances `rho` (V, V).

    The paper fixes the number of patches. Here, sample farthest points from vertex 0 until every vertex is within
    `radius` of a seed. In any tie, the lower number wins.
    """
    raise NotImplementedError


def encoding(rho, navigators, area, alpha):
    """(V, N_n) the encoding D_n of Eqs. 3 to 5, for a surface of this `area`. Its units must not matter."""
    raise NotImplementedError
