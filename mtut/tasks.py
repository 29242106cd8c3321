"""Classification and segmentation. Each has one class here, with its targets, its scores and its results.

Training and prediction call these methods. A network reads `task.segment` itself, to choose its head.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from mtut import MtutError
from mtut.datasets import Dataset, Example
from mtut.datasets.parts import PartsExample, Truth
from mtut.mesh import Mesh
from mtut.mesh.core import sum_rows
from mtut.mesh.remesh import closest
from mtut.model import Task
from mtut.retrieval import scores_per_query

Scores = dict[str, np.ndarray]  # for each metric, one value for each mesh
Result = dict[str, Any]  # what `Run.predict` returns for one mesh
UNFAMILIAR = "unlike any training mesh"


class Classification:
    """One label for each mesh. `Segmentation` has the same methods, which are described here."""

    does, verb, labels = "classifies", "classify", "classes"  # for messages; `does` is also a flag on `Model`
    stretch = 0.08  # the deviation of a training copy's scale along each axis: small, as proportions may define a class

    # Targets

    def face_maps(self, mesh: Mesh, working: Mesh) -> tuple[np.ndarray, np.ndarray]:
        """The nearest face of `working` to each face of `mesh`, and the reverse. A class needs neither."""
        return np.arange(0), np.arange(0)

    def attach_face_maps(self, data: Data, working: Mesh, to_working: np.ndarray, to_source: np.ndarray) -> None:
        """Keep those maps in a model's prepared `data`."""

    def extend_face_maps(self, data: Data, mesh: Mesh) -> None:
        """Make the maps lead to the faces of the file, and not to those of the repaired `mesh`."""

    def targets(self, data: Data, example: Example, classes: list[str]) -> tuple[Tensor, Tensor]:
        """The class number y (rows,) for each row of a mesh's logits, and the rows' weights, which add up to 1."""
        return torch.tensor([classes.index(example.label)]), torch.ones(1)

    def check_training_set(self, data: Dataset) -> None:
        """Raise an error if some class cannot be learned."""
        if missing := sorted(set(data.classes) - self.classes_in(data.train)):
            raise MtutError(f"{data.name}: these classes have no training mesh: {', '.join(missing)}")

    def rows(self, data: Data) -> int:
        """How many rows of logits a model gives for this prepared mesh."""
        return 1

    def to_file(self, logits: Tensor, data: Data) -> Tensor:
        """Carry one mesh's logits from its working mesh back to its file."""
        return logits

    # Scoring

    def classes_in(self, examples: Sequence[Example]) -> set[str]:
        """The names that a run must know to be scored on these examples."""
        return {example.label for example in examples}

    def score(self, probabilities: Sequence[np.ndarray], examples: Sequence[Example], classes: list[str]) -> Scores:
        """Score each example's `probabilities` (rows, C), whose columns are the `classes`. "accuracy" comes first."""
        right = [classes[p.argmax()] == example.label for p, example in zip(probabilities, examples, strict=True)]
        return {"accuracy": np.array(right, float)}

    def metrics(
        self, probabilities: Sequence[np.ndarray], examples: Sequence[Example], classes: list[str], unseen: np.ndarray
    ) -> dict[str, Any]:
        """Summarise `score` over the `unseen` examples. "accuracy_with_left_out" is over all of them."""
        right = self.score(probabilities, examples, classes)["accuracy"]
        wrong = np.flatnonzero(unseen & (right == 0)).tolist()
        mistakes = Counter((examples[i].label, classes[probabilities[i].argmax()]) for i in wrong)
        return {
            "accuracy": float(right[unseen].mean()),
            "metric": "accuracy by mesh",
            "correct": int(right[unseen].sum()),
            "mistakes": [[label, guess, count] for (label, guess), count in mistakes.most_common()],
            "accuracy_with_left_out": float(right.mean()),
        }

    def score_retrieval(self, probabilities: Sequence[np.ndarray], examples: Sequence[Example]) -> Scores:
        """AP and NDCG of each query, with the probabilities as descriptors, if the examples can be ranked."""
        if len(self.classes_in(examples)) == len(examples):  # no query has anything to find
            return {}
        labels, subclasses = [e.label for e in examples], [e.subclass for e in examples]
        precision, ndcg = scores_per_query(np.concatenate(probabilities), labels, subclasses).T
        return {"map": precision, "ndcg": ndcg}

    # Results

    def mesh_class(self, probabilities: Tensor) -> int:
        """The class whose training meshes a new mesh is compared with, to tell whether it is unfamiliar."""
        return int(probabilities.argmax())

    def result(self, probabilities: Tensor, classes: list[str], unfamiliar: bool | None) -> Result:
        """A prediction as `Run.predict` returns it, without the "file" key."""
        confidence = 0.0 if unfamiliar else float(probabilities.max())
        return {"label": classes[self.mesh_class(probabilities)], "confidence": confidence, "unfamiliar": unfamiliar}

    def describe(self, result: Result) -> str:
        """A result in one line."""
        if result["unfamiliar"]:
            return f"{UNFAMILIAR}; the nearest class is {result['label']}"
        return f"{result['label']} ({result['confidence']:.0%})"

    def for_export(self, result: Result, classes: list[str]) -> dict[str, Any]:
        """A result as the arguments of `Exporter.write`."""
        if result["unfamiliar"]:
            return {"labels": -1, "lines": [UNFAMILIAR], "title": UNFAMILIAR}
        return {"labels": classes.index(result["label"]), "lines": [result["label"]], "title": self.describe(result)}


class Segmentation:
    """One label for each face. A model labels the working mesh, so prepared data keeps two maps:

    - `working_face` (file faces,): the working face that is nearest to each face of the file.
    - `file_face` (working faces,): the face of the file that is nearest to each working face.
    """

    does, verb, labels = "segments", "segment", "parts"
    stretch = 0.18  # proportions seldom define a part

    def face_maps(self, mesh: Mesh, working: Mesh) -> tuple[np.ndarray, np.ndarray]:
        return closest(working, mesh.centres)[0], closest(mesh, working.centres)[0]

    def attach_face_maps(self, data: Data, working: Mesh, to_working: np.ndarray, to_source: np.ndarray) -> None:
        data.working_face, data.file_face = torch.tensor(to_working), torch.tensor(to_source)
        data.area_share = torch.tensor(working.areas / working.areas.sum(), dtype=torch.float32)

    def extend_face_maps(self, data: Data, mesh: Mesh) -> None:
        data.working_face = data.working_face[torch.tensor(mesh.stand_in)]
        data.file_face = torch.tensor(mesh.origin)[data.file_face]

    def targets(self, data: Data, example: Example, classes: list[str]) -> tuple[Tensor, Tensor]:
        """Half of the weight is shared out by area, and half equally. Unlabelled faces get none."""
        y = torch.from_numpy(cast(PartsExample, example).truth.faces[data.file_face])
        weight = (data.area_share + 1 / len(y)) * (y >= 0)
        return y.clamp_min(0), weight / weight.sum().clamp_min(1e-9)

    def check_training_set(self, data: Dataset) -> None:
        pass  # a rare part may lie on test meshes only, where it counts as a mistake

    def rows(self, data: Data) -> int:
        return len(data.file_face)

    def to_file(self, logits: Tensor, data: Data) -> Tensor:
        return logits[data.working_face]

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

    def metrics(
        self, probabilities: Sequence[np.ndarray], examples: Sequence[Example], classes: list[str], unseen: np.ndarray
    ) -> dict[str, Any]:
        scores = self.score(probabilities, examples, classes)
        means = {name: float(values[unseen].mean()) for name, values in scores.items()}
        return {
            "accuracy": means.pop("accuracy"),
            "metric": "accuracy by face area",
            **means,
            "accuracy_with_left_out": float(scores["accuracy"].mean()),
        }

    def score_retrieval(self, probabilities: Sequence[np.ndarray], examples: Sequence[Example]) -> Scores:
        return {}

    def mesh_class(self, probabilities: Tensor) -> int:
        return 0  # all the training meshes count as one class

    def result(self, probabilities: Tensor, classes: list[str], unfamiliar: bool | None) -> Result:
        return {"labels": probabilities.argmax(dim=1).tolist(), "parts": classes, "unfamiliar": unfamiliar}

    def describe(self, result: Result) -> str:
        counts: Counter[int] = Counter(result["labels"])
        text = "faces by part: " + ", ".join(f"{counts[n]} {part}" for n, part in enumerate(result["parts"]))
        if result["unfamiliar"]:
            text = f"{UNFAMILIAR}, so do not trust these {text}"
        return text if "written" in result else f"{text} (--out or --json gives each face)"

    def for_export(self, result: Result, classes: list[str]) -> dict[str, Any]:
        return {
            "labels": result["labels"],
            "lines": [classes[number] for number in result["labels"]],
            "title": UNFAMILIAR if result["unfamiliar"] else "",
            "ending": ".faces.txt",
            "legend": classes,
        }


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
