"""How good a batch's predictions are, from 0 to 1 (Section 3.2). `v` (rows, C) holds the chosen probabilities."""

import numpy as np
from torch_geometric.data import Batch

from mtut.retrieval import retrieval_scores


def accuracy(v: np.ndarray, batch: Batch) -> float:
    right = v.argmax(axis=1) == batch.y.numpy(force=True)
    return float(right @ batch.weight.numpy(force=True) / batch.num_graphs)


def probability(v: np.ndarray, batch: Batch) -> float:
    """The mean probability of the true label. Unlike accuracy, it changes with every update."""
    of_true_label = v[np.arange(len(v)), batch.y.numpy(force=True)]
    return float(of_true_label @ batch.weight.numpy(force=True) / batch.num_graphs)


def mean_average_precision(v: np.ndarray, batch: Batch) -> float:
    """Each mesh queries the rest of the batch. If no two share a class, there is nothing to find, so use accuracy."""
    labels = batch.y.tolist()
    return retrieval_scores(v, labels)["map"] if len(set(labels)) < len(labels) else accuracy(v, batch)


def edge_accuracy(v: np.ndarray, batch: Batch) -> float:
    """The share of the edges' length that is right, over edges between two labelled faces.

    An edge takes its faces' mean probabilities, and is right if either face has that label.
    """
    y, labelled = batch.y.numpy(force=True), batch.weight.numpy(force=True) > 0
    shares, first_row = [], 0
    for mesh in batch.mesh:
        faces = first_row + mesh.hinges // 3  # (2, H) the rows of the two faces on each edge
        length = mesh.edge_lengths[mesh.hinge_edges] * labelled[faces].all(axis=0)
        right = (y[faces] == v[faces].sum(axis=0).argmax(axis=1)).any(axis=0)
        shares.append(right @ length / (length.sum() or 1))
        first_row += len(mesh.faces)
    return float(np.mean(shares))


REWARDS = {"accuracy": accuracy, "probability": probability, "map": mean_average_precision, "edge": edge_accuracy}
