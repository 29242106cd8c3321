"""The conditional random field that tidies a segmentation, after Kalogerakis et al. (2010).

It looks for the face labels c with the least energy

    E(c) = sum over faces f of area_f * -log P_f(c_f)  +  weight * sum over edges fg with c_f != c_g of cost_fg

The second term penalises long borders between parts.
"""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, maximum_flow

from mtut.mesh import PREVIOUS, Mesh

CREASE = 0.5  # radians: a concave fold this deep halves the cost of a border


def border_costs(mesh: Mesh) -> tuple[np.ndarray, np.ndarray]:
    """Neighbouring faces (2, H), and the cost (H,) of a border between them: its length, less in a valley."""
    faces, edge = mesh.hinges // 3, mesh.edges[mesh.hinge_edges]
    n_f, n_g = mesh.area_vectors[faces]
    fold = np.arctan2(np.linalg.norm(np.cross(n_f, n_g), axis=1), (n_f * n_g).sum(axis=1))
    (a, b), far = mesh.vertices[edge.T], mesh.vertices[mesh.faces[:, PREVIOUS].ravel()[mesh.hinges[1]]]
    concave = ((far - a) * n_f).sum(axis=1) > 0
    return faces, np.linalg.norm(b - a, axis=1) / (1 + (concave * fold / CREASE) ** 2)


def energy(labels: np.ndarray, unary: np.ndarray, pairs: np.ndarray, costs: np.ndarray) -> float:
    return unary[np.arange(len(labels)), labels].sum() + costs[labels[pairs[0]] != labels[pairs[1]]].sum()


def minimise(unary: np.ndarray, pairs: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """(F,) labels of low energy, from `unary` (F, C). It is the minimum for two labels, and otherwise within twice it.

    Alpha-expansion (Boykov et al. 2001): let each label in turn take over whichever faces lower the energy most.
    """
    labels = unary.argmin(axis=1)
    best, label, failures = energy(labels, unary, pairs, costs), 0, 0
    while failures < unary.shape[1]:
        proposal = _expand(label, labels, unary, pairs, costs)
        if (proposed := energy(proposal, unary, pairs, costs)) < best:
            labels, best, failures = proposal, proposed, 0
        label, failures = (label + 1) % unary.shape[1], failures + 1
    return labels


def _expand(label: int, labels: np.ndarray, unary: np.ndarray, pairs: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """The best choice of faces to switch to `label`, as a minimum cut: faces cut off from the source switch."""
    count, (f, g) = len(labels), pairs
    neither, only_f, only_g = costs * [labels[f] != labels[g], labels[g] != label, labels[f] != label]
    switching = unary[:, label] - unary[np.arange(count), labels]
    switching = switching + np.bincount(f, only_f - neither, count) - np.bincount(g, only_f, count)

    source, sink, faces = count, count + 1, np.arange(count)
    tails = np.concatenate([f, np.where(switching > 0, source, faces)])
    heads = np.concatenate([g, np.where(switching > 0, faces, sink)])
    capacity = np.concatenate([only_f + only_g - neither, np.abs(switching)])
    integers = np.rint(capacity * 2**30 / max(capacity.sum(), 1e-300)).astype(np.int32)  # SciPy wants integers
    graph = csr_array((integers, (tails.astype(np.int32), heads.astype(np.int32))), shape=(count + 2, count + 2))
    residual = (graph - maximum_flow(graph, source, sink).flow) > 0
    stays = np.isin(faces, breadth_first_order(residual, source, return_predecessors=False))
    return np.where(stays, labels, label)
