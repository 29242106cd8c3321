"""PD-MeshNet's two graphs, and its pooling: merge the faces that pay most attention to each other."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from mtut.layers.pooling import argsort_per_mesh
from mtut.mesh import connected


class Graphs(NamedTuple):
    """A batch's primal graph of faces, or clusters of faces, and its dual graph, which has a node for each link."""

    mesh: Tensor  # (N,) the mesh of each primal node
    links: Tensor  # (2, L) primal nodes that share an edge
    dual_links: Tensor  # (2, P) links that share a primal node, listed both ways


def graphs_of(mesh: Tensor, links: Tensor) -> Graphs:
    """The dual graph is the primal graph's line graph."""
    count = links.shape[1]
    ends = links.T.flatten().numpy(force=True)
    incidence = csr_array((np.ones(2 * count, bool), ends, 2 * np.arange(count + 1)), shape=(count, len(mesh)))
    pairs = np.stack((incidence @ incidence.T).tocoo().coords)
    return Graphs(mesh, links, torch.from_numpy(pairs.compress(pairs[0] != pairs[1], axis=1)).int().to(links.device))


def contract(graphs: Graphs, scores: Tensor, keep: float) -> tuple[Graphs, Tensor, Tensor]:
    """Contract, all at once, the share 1 - `keep` of each mesh's links that have the highest `scores` (L,).

    Returns the new graphs; each old node's cluster (N,); and each old link's new link (L,), or -1 if it now lies
    inside a cluster. Parallel links between two clusters become one.
    """
    mesh, links = graphs.mesh.numpy(force=True), graphs.links.numpy(force=True)
    order = argsort_per_mesh(scores, mesh[links[0]])
    owner = mesh[links[0, order]]
    counts = np.bincount(owner)
    from_top = np.cumsum(counts)[owner] - np.arange(len(order))  # 1 for each mesh's best link
    contracted = order[from_top <= (1 - keep) * counts[owner] + 1e-6]
    cluster = connected(len(mesh), *links[:, contracted]).astype(np.int64)

    clusters, (first, second) = cluster.max() + 1, cluster[links]
    crossing, successor = first != second, np.full(len(order), -1)
    keys = np.minimum(first, second) * clusters + np.maximum(first, second)
    keys, successor[crossing] = np.unique(keys[crossing], return_inverse=True)
    mesh_of_cluster = np.empty(clusters, np.int64)
    mesh_of_cluster[cluster] = mesh
    results = mesh_of_cluster, np.stack(np.divmod(keys, clusters)), cluster, successor
    new_mesh, new_links, node_map, link_map = (torch.from_numpy(array).to(scores.device) for array in results)
    return graphs_of(new_mesh, new_links), node_map, link_map
