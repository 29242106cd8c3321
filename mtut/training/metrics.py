"""Scores. Papers differ in which they call "accuracy", so each has its own name."""

from collections import Counter
from typing import Any

import numpy as np

from mtut.datasets.parts import Truth
from mtut.mesh.core import sum_rows


def part_scores(probabilities: np.ndarray, truth: Truth) -> dict[str, float]:
    """Score one mesh's `probabilities` (file faces, C). Unlabelled faces do not count; edges need edge labels.

    - by_face: the share of faces that are right.
    - by_area: the share of the area that is right.
    - mean_iou: for each part that is true or predicted, faces in both over faces in either; then the mean.
    - by_edge_length: the share of the edges' length that is right. An edge takes its faces' mean probabilities.
    - soft_edge: MeshCNN's score. An edge near a border accepts either part, and weighs a third of its faces' area.
    """
    mesh, known = truth.mesh, truth.faces >= 0
    guess, label = probabilities.argmax(axis=1)[known], truth.faces[known]
    areas, right = np.bincount(mesh.origin, mesh.areas)[known], guess == label
    overlaps = [(right & (label == c)).sum() / ((guess == c) | (label == c)).sum() for c in np.union1d(guess, label)]
    scores = {
        "by_face": right.mean(),
        "by_area": np.average(right, weights=areas),
        "mean_iou": np.mean(overlaps),
    }
    if truth.edges is not None:
        sides = mesh.face_edges.ravel()
        on_edges = sum_rows(np.repeat(probabilities[mesh.origin], 3, axis=0), sides, len(mesh.edges)).argmax(axis=1)
        lengths = mesh.edge_lengths
        scores["by_edge_length"] = np.average(on_edges == truth.edges, weights=lengths)
        if truth.soft_edges is not None:
            accepted = (truth.soft_edges & (on_edges[:, None] == np.arange(truth.soft_edges.shape[1]))).any(axis=1)
            scores["soft_edge"] = np.average(accepted, weights=np.bincount(sides, np.repeat(mesh.areas, 3)))
    return {name: float(score) for name, score in scores.items()}


def summarise_parts(scores: list[dict[str, float]], unseen: np.ndarray) -> dict[str, Any]:
    """The mean over the `unseen` meshes of each score that they all have. Every mesh counts the same."""
    columns = {
        name: np.array([row[name] for row in scores]) for name in scores[0] if all(name in row for row in scores)
    }
    means = {name: float(column[unseen].mean()) for name, column in columns.items()}
    headline = {"accuracy": means["by_area"], "metric": "accuracy by face area"}
    return headline | means | {"accuracy_with_left_out": float(columns["by_area"].mean())}


def summarise_classes(guesses: list[str], labels: list[str], unseen: np.ndarray) -> dict[str, Any]:
    """Accuracy on the `unseen` meshes, and their mistakes as [true class, guess, count]."""
    right = np.array(guesses) == np.array(labels)
    mistakes = Counter((labels[at], guesses[at]) for at in np.flatnonzero(unseen & ~right))
    return {
        "accuracy": float(right[unseen].mean()),
        "metric": "accuracy by mesh",
        "correct": int(right[unseen].sum()),
        "mistakes": [[*pair, count] for pair, count in mistakes.most_common()],
        "accuracy_with_left_out": float(right.mean()),
    }
