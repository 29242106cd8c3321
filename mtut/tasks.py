"""Classification and segmentation. Each has one class here, with its targets, its scores and its results.

Training and prediction call these methods. A network reads `task.segment` itself, to choose its head.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import torch
from scipy.spatial import ConvexHull
from torch import Tensor
from torch_geometric.data import Data

from mtut.datasets import Dataset, Example, PartsExample, Truth
from mtut.mesh import normalise, sum_rows
from mtut.model import Task
from mtut.retrieval import scores_per_query

Scores = dict[str, np.ndarray]  # for each metric, one value for each mesh
Result = dict[str, Any]  # what `Run.predict` returns for one mesh
UNFAMILIAR = "unlike any training mesh"


class Classification:
    """One label for each mesh. `Segmentation` has the same methods, which are described here."""

    does, verb, labels = "classifies", "classify", "classes"  # for messages; `does` is also a flag on `Model`
    metric, whole_meshes = "accuracy by mesh", True
    stretch = 0.08  # the deviation of a training copy's scale along each axis: small, as proportions may define a class

    # Targets

    def targets(self, data: Data, example: Example, classes: list[str]) -> tuple[Tensor, Tensor]:
        """The class number y (rows,) for each row of a mesh's logits, and the rows' weights, which add up to 1."""
        return torch.tensor([classes.index(example.label)]), torch.ones(1)

    # Scoring

    def classes_in(self, examples: Sequence[Example]) -> set[str]:
        """The names that a run must know to be scored on these examples."""
        return {example.label for example in examples}

    def score(self, probabilities: Sequence[np.ndarray], examples: Sequence[Example], classes: list[str]) -> Scores:
        """Score each example's `probabilities` (rows, C), whose columns are the `classes`. "accuracy" comes first."""
        right = [classes[p.argmax()] == example.label for p, example in zip(probabilities, examples, strict=True)]
        return {"accuracy": np.array(right, float)}

    def truth(self, example: Example, classes: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """The class number (rows,) of each row of a file's logits, and the rows' weights in its accuracy."""
        return np.array([classes.index(example.label)]), np.ones(1)

    def measures(self, example: Example, aligned: bool) -> np.ndarray:
        """(rows, 7) for a linear model: logarithms of the area and volume, the convex hull's, and three extents."""
        area, mesh = example.mesh.areas.sum(), normalise(example.mesh, turn=not aligned)
        hull = ConvexHull(np.r_[mesh.vertices, 1e-3 * np.eye(3)], qhull_options="QJ")  # never flat
        volume = abs((mesh.centres * mesh.area_vectors).sum() / 3)
        at_unit_area = np.r_[volume, hull.area, hull.volume, np.ptp(mesh.vertices, axis=0)]
        return np.log(np.r_[area, at_unit_area + 1e-6])[None]

    def score_retrieval(self, probabilities: Sequence[np.ndarray], examples: Sequence[Example]) -> Scores:
        """AP and NDCG of each query, with the probabilities as descriptors, if the examples can be ranked."""
        if len(self.classes_in(examples)) == len(examples):  # no query has anything to find
            return {}
        labels, subclasses = [e.label for e in examples], [e.subclass for e in examples]
        precision, ndcg = scores_per_query(np.concatenate(probabilities), labels, subclasses).T
        return {"map": precision, "ndcg": ndcg}

    # Results

    def result(self, probabilities: Tensor, classes: list[str], unfamiliar: bool | None) -> Result:
        """A prediction as `Run.predict` returns it, without the "file" key."""
        confidence = 0.0 if unfamiliar else float(probabilities.max())
        return {"label": classes[int(probabilities.argmax())], "confidence": confidence, "unfamiliar": unfamiliar}

    def describe(self, result: Result) -> str:
        """A result in one line."""
        if result["unfamiliar"]:
            return f"{UNFAMILIAR}; the nearest class is {result['label']}"
        return f"{result['label']} ({result['confidence']:.0%})"


class Segmentation:
    """One label for each face. A model labels the working mesh: `preprocess.model_inputs` links that to the file."""

    does, verb, labels = "segments", "segment", "parts"
    metric, whole_meshes = "accuracy by face area", False
    stretch = 0.18  # proportions seldom define a part

    def targets(self, data: Data, example: Example, classes: list[str]) -> tuple[Tensor, Tensor]:
        """Half of the weight is shared out by area, and half equally. Unlabelled faces get none."""
        y = torch.from_numpy(cast(PartsExample, example).truth.faces[data.file_face])
        weight = (data.area_share + 1 / len(y)) * (y >= 0)
        return y.clamp_min(0), weight / weight.sum().clamp_min(1e-9)

    def classes_in(self, examples: Sequence[Example]) -> set[str]:
        return {part for example in examples for part in cast(PartsExample, example).classes}

    def score(self, probabilities: Sequence[np.ndarray], examples: Sequence[Example], classes: list[str]) -> Scores:
        """`part_scores`, with accuracy by area as the "accuracy". A metric that some mesh lacks is left out."""
        rows = []
        for p, example in zip(probabilities, cast(Sequence[PartsExample], examples), strict=True):
            # The truth numbers the parts in the data set's order, which may differ from the run's.
            columns = [classes.index(part) for part in dict.fromkeys([*example.classes, *classes])]
            rows.append(part_scores(p[:, columns], example.truth))
        scores = {name: np.array([row[name] for row in rows]) for name in rows[0] if all(name in row for row in rows)}
        return {"accuracy": scores["by_area"]} | scores

    def truth(self, example: Example, classes: list[str]) -> tuple[np.ndarray, np.ndarray]:
        example = cast(PartsExample, example)
        numbers = np.array([*(classes.index(part) if part in classes else -1 for part in example.classes), -1])
        labels, mesh = numbers[example.truth.faces], example.truth.mesh
        areas = np.bincount(mesh.origin, mesh.areas) * (labels >= 0)
        return labels, areas / areas.sum().clip(1e-300)

    def measures(self, example: Example, aligned: bool) -> np.ndarray:
        """Where each face is in the shape: its position, without and with signs, and its distance from the middle."""
        centres = normalise(example.mesh, turn=not aligned).centres[example.mesh.stand_in]
        return np.column_stack([np.abs(centres), centres, np.linalg.norm(centres, axis=1)])

    def score_retrieval(self, probabilities: Sequence[np.ndarray], examples: Sequence[Example]) -> Scores:
        return {}

    def result(self, probabilities: Tensor, classes: list[str], unfamiliar: bool | None) -> Result:
        return {"labels": probabilities.argmax(dim=1).tolist(), "parts": classes, "unfamiliar": unfamiliar}

    def describe(self, result: Result) -> str:
        counts: Counter[int] = Counter(result["labels"])
        text = ", ".join(f"{counts[n]} {part}" for n, part in enumerate(result["parts"]))
        text = f"{result.get('on', 'faces')} by part: {text}"
        if result["unfamiliar"]:
            text = f"{UNFAMILIAR}, so do not trust these {text}"
        return text if "written" in result else f"{text} (--out or --json gives each label)"


TaskType = Classification | Segmentation
CLASSIFICATION, SEGMENTATION = Classification(), Segmentation()


def task_type(source: Task | Dataset) -> TaskType:
    """`SEGMENTATION` if the task or data set labels faces, and otherwise `CLASSIFICATION`."""
    return SEGMENTATION if source.segment else CLASSIFICATION


def part_scores(probabilities: np.ndarray, truth: Truth) -> dict[str, float]:
    """Score one mesh's `probabilities` (file faces, C). Papers differ in which of these they call "accuracy".

    - by_face: the share of the labelled faces that are right.
    - by_area: the share of their area that is right.
    - mean_iou: intersection over union, averaged over the parts that are true or predicted.
    - by_edge_length: the share of the edges' length that is right. An edge takes its faces' mean probabilities.
    - soft_edge: MeshCNN's score. An edge near a border accepts either part, and weighs a third of its faces' area.

    The last two need labels on edges.
    """
    mesh, known = truth.mesh, truth.faces >= 0
    guess, label = probabilities.argmax(axis=1)[known], truth.faces[known]
    areas, right = np.bincount(mesh.origin, mesh.areas)[known], guess == label
    ious = [(right & (label == c)).sum() / ((guess == c) | (label == c)).sum() for c in np.union1d(guess, label)]
    scores = {"by_face": right.mean(), "by_area": np.average(right, weights=areas), "mean_iou": np.mean(ious)}
    if truth.edges is not None:
        sides = mesh.face_edges.ravel()
        on_sides = np.repeat(probabilities[mesh.origin], 3, axis=0)
        edge_guess = sum_rows(on_sides, sides, len(mesh.edges)).argmax(axis=1)
        scores["by_edge_length"] = np.average(edge_guess == truth.edges, weights=mesh.edge_lengths)
        if truth.soft_edges is not None:
            guessed = edge_guess[:, None] == np.arange(truth.soft_edges.shape[1])  # (E, C)
            accepted = (truth.soft_edges & guessed).any(axis=1)
            scores["soft_edge"] = np.average(accepted, weights=np.bincount(sides, np.repeat(mesh.areas, 3)))
    return {name: float(score) for name, score in scores.items()}
