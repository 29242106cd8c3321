"""How good a batch's predictions are, from 0 to 1 (Section 3.2). `v` (rows, C) holds the chosen probabilities."""

from collections.abc import Callable

import numpy as np
from torch_geometric.data import Batch

from mtut.retrieval import retrieval_scores


def accuracy(v: np.ndarray, batch: Batch) -> float:
    right = v.argmax(axis=1) == batch.y.numpy(force=True)
    return float(right @ batch.weight.numpy(force=True) / batch.num_graphs)


def mean_average_precision(v: np.ndarray, batch: Batch) -> float:
    """Each mesh queries its batch mates. If no two share a class there is nothing to find, and accuracy stands in."""
    labels = batch.y.tolist()
    return retrieval_scores(v, labels)["map"] if len(set(labels)) < len(labels) else accuracy(v, batch)


def edge_accuracy(v: np.ndarray, batch: Batch) -> float:
    """The share of the edges' length that is right, over edges between two labelled faces.

    An edge takes its faces' mean probabilities, and is right if either face has that label.
    """
    y, labelled, first, shares = batch.y.numpy(force=True), batch.weight.numpy(force=True) > 0, 0, []
    for mesh in batch.mesh:
        faces, first = first + mesh.hinges // 3, first + len(mesh.faces)
        ends = mesh.vertices[mesh.edges[mesh.face_edges.ravel()[mesh.hinges[0]]]]
        length = np.linalg.norm(ends[:, 0] - ends[:, 1], axis=1) * labelled[faces].all(axis=0)
        shares.append((y[faces] == v[faces].sum(axis=0).argmax(axis=1)).any(axis=0) @ length / (length.sum() or 1))
    return float(np.mean(shares))


REWARDS: dict[str, Callable[[np.ndarray, Batch], float]] = {
    "accuracy": accuracy,
    "map": mean_average_precision,
    "edge": edge_accuracy,
}
