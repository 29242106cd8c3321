"""Assignment 2, after notebooks 03 to 05: patches of a given size. Check it with `python assignments/check.py ngd`."""

import numpy as np


def edge_distances(vertices, edges):
    """(V, V) the length of the shortest path along `edges` (E, 2) between any two `vertices` (V, 3).

    Use no graph library. Hint: for each vertex in turn, ask which paths get shorter by going through it.
    """
    rho = np.where(np.eye(len(vertices)), 0, np.inf)
    i, j = edges.T
    rho[i, j] = rho[j, i] = np.linalg.norm(vertices[i] - vertices[j], axis=1)
    for k in range(len(rho)):
        rho = np.minimum(rho, rho[:, k, None] + rho[k])
    return rho


def cover(rho, radius):
    """Seeds (a list) and each vertex's patch (V,), from distances `rho` (V, V).

    The paper fixes the number of patches. Here, sample farthest points from vertex 0 until every vertex is within
    `radius` of a seed. In any tie, the lower number wins.
    """
    seeds = [0]
    while (gaps := rho[seeds].min(axis=0)).max() > radius:
        seeds.append(int(gaps.argmax()))
    return seeds, rho[seeds].argmin(axis=0)


def encoding(rho, navigators, area, alpha):
    """(V, N_n) the encoding D_n of Eqs. 3 to 5, for a surface of this `area`. Its units must not matter."""
    phi = rho[:, navigators] / np.sqrt(area)
    return np.exp(-alpha * np.square(phi[:, None] - phi[navigators]).sum(axis=2) / np.sqrt(len(navigators)))
