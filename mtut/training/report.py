"""From each scored mesh's outcome to a run's metrics, and to the files of its report."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from mtut.datasets import Example, clusters_of
from mtut.model import Task
from mtut.storage import csv_bytes, write_files
from mtut.tasks import TaskType, task_type

REPORT = "report"  # the folder within a run's own
FILES = "classes.csv", "confusion.csv", "meshes.csv", "confusion.png", "worst.png"
WORST = 4  # how many meshes are drawn, and how many classes are listed in the terminal
ROWS_A_MESH = 500  # to segment, the baselines learn from about this many faces of each training mesh


class Outcome(NamedTuple):
    """What a run made of one mesh. The arrays have one row to classify, and one for each face to segment."""

    example: Example
    truth: np.ndarray  # class numbers; -1 is unlabelled
    weights: np.ndarray  # which add up to 1
    guess: np.ndarray
    confidence: float
    scores: dict[str, float]  # "accuracy" comes first
    baselines: dict[str, float]  # the accuracy of each
    fold: int | None = None


class Baselines:
    """What can be had with no network: the commonest label, and linear discriminant analysis of a few measures."""

    def __init__(self, training: Sequence[Example], classes: list[str], task: Task) -> None:
        self.task, kind, samples = task, task_type(task), []
        for example in training:
            columns = kind.measures(example, task.aligned), *kind.truth(example, classes)
            step = 1 + len(columns[0]) // ROWS_A_MESH
            samples.append((columns[0][::step], columns[1][::step], step * columns[2][::step]))
        x, y, weights = map(np.concatenate, zip(*samples, strict=True))
        shares = (y[:, None] == np.arange(len(classes))) * weights[:, None]  # (N, C)
        self.prior = shares.sum(axis=0) + 1e-300
        means = shares.T @ x / self.prior[:, None]
        covariance = (x - means[y]).T * weights @ (x - means[y]) / weights.sum()  # within the classes
        self.slopes = np.linalg.solve(covariance + 1e-6 * np.eye(x.shape[1]), means.T)
        self.offsets = np.where(shares.any(axis=0), np.log(self.prior) - (means.T * self.slopes).sum(0) / 2, -np.inf)

    def score(self, example: Example, truth: np.ndarray, weights: np.ndarray) -> dict[str, float]:
        linear = (task_type(self.task).measures(example, self.task.aligned) @ self.slopes + self.offsets).argmax(axis=1)
        return {"majority": weights @ (truth == self.prior.argmax()), "linear": weights @ (truth == linear)}


def summarise(outcomes: Sequence[Outcome], classes: list[str], task: TaskType) -> dict[str, Any]:
    """The metrics that `docs/training.md` lists."""
    matrix, accuracies = confusion(outcomes, classes), np.array([o.scores["accuracy"] for o in outcomes])
    by_class = {}
    for name, right, true, guessed in zip(classes, matrix.diagonal(), matrix.sum(1), matrix.sum(0), strict=True):
        if true or guessed:
            recall, precision = (float(right / total) if total else None for total in (true, guessed))
            iou = float(right / (true + guessed - right))
            by_class[name] = {"meshes": float(true), "recall": recall, "precision": precision, "iou": iou}
    metrics = _means([outcome.scores for outcome in outcomes]) | {"metric": task.metric, "meshes": len(outcomes)}
    metrics["interval"] = interval(accuracies, clusters_of([outcome.example for outcome in outcomes]))
    metrics["balanced_accuracy"] = np.mean([row["recall"] for row in by_class.values() if row["meshes"]]).item()
    metrics |= {"baselines": _means([outcome.baselines for outcome in outcomes]), "by_class": by_class}
    if task.whole_meshes:
        wrong = Counter((o.example.label, classes[o.guess[0]]) for o in outcomes if not o.scores["accuracy"])
        metrics |= {"correct": int(accuracies.sum()), "mistakes": [[*pair, n] for pair, n in wrong.most_common()]}
    return metrics


def confusion(outcomes: Sequence[Outcome], classes: list[str]) -> np.ndarray:
    """(C, C) how many meshes of each true class got each prediction. A segmented mesh is shared out by area."""
    matrix = np.zeros((len(classes), len(classes)))
    for outcome in outcomes:
        np.add.at(matrix, (outcome.truth, outcome.guess), outcome.weights)
    return matrix


def interval(accuracies: np.ndarray, subjects: np.ndarray) -> list[float]:
    """Wilson's 95% interval for the mean, with the effective sample size of Korn and Graubard (1998).

    Meshes of one subject tend to be right or wrong together, so the variance is taken between the `subjects`.
    """
    p, count = accuracies.mean(), len(set(subjects))
    if count < 2:
        return [0.0, 1.0]
    variance = np.square(np.bincount(subjects, accuracies - p)).sum() / len(accuracies) ** 2 * count / (count - 1)
    n, t = p * (1 - p) / variance if variance > 1e-12 else count, stdtrit(count - 1, 0.975)
    centre, margin = p + t**2 / (2 * n), t * np.sqrt(p * (1 - p) / n + t**2 / (4 * n**2))
    return (np.array([centre - margin, centre + margin]) / (1 + t**2 / n)).clip(0, 1).tolist()


def describe(metrics: dict[str, Any]) -> str:
    """The metrics in brief."""
    text = "{accuracy:.2%} {metric} on {meshes} {split} meshes of {data}".format(**metrics)
    text += f", with {metrics['walks']} walks a mesh" if "walks" in metrics else ""
    text += f" ({metrics['left_out']} more were left out, as not new to the run)" if metrics["left_out"] else ""
    text += f"; {metrics['by_vertex']:.2%} by vertex" if "by_vertex" in metrics else ""
    text += "\n95% interval {:.1%} to {:.1%}; ".format(*metrics["interval"])
    text += f"balanced accuracy {metrics['balanced_accuracy']:.1%}"
    if baselines := metrics["baselines"]:
        text += "\nwithout a network: {majority:.1%} by majority, {linear:.1%} by a linear model".format(**baselines)
    missed = [(row["recall"], name, row["meshes"]) for name, row in metrics["by_class"].items() if row["meshes"]]
    for recall, name, meshes in sorted(row for row in missed if row[0] < 0.995)[:WORST]:
        found = f"{recall * meshes:.0f} of {meshes:.0f}" if "correct" in metrics else f"{recall:.0%} of its area"
        text += f"\n  {name}: found {found}"
    return text


def write_report(folder: Path, outcomes: Sequence[Outcome], classes: list[str], task: Task) -> None:
    """Write the `FILES`, all or none."""
    from mtut.plot import mistakes  # Matplotlib is slow to import

    matrix, by_class = confusion(outcomes, classes), summarise(outcomes, classes, task_type(task))["by_class"]
    rows = []
    for o in outcomes:
        labels = {"label": o.example.label, "predicted": classes[o.guess[0]]} if not task.segment else {}
        row = {"file": str(o.example.path), "fold": o.fold, "group": o.example.group, **labels}
        rows.append({name: cell for name, cell in row.items() if cell} | {"confidence": o.confidence} | o.scores)
    counts = [{"true label": a, **dict(zip(classes, matrix[i].tolist(), strict=True))} for i, a in enumerate(classes)]
    # Of wrong meshes the most confident come first, and of right ones the least.
    worst = sorted(outcomes, key=lambda o: (o.scores["accuracy"], o.confidence * (o.scores["accuracy"] - 0.5)))
    tables = [{"class": name, **row} for name, row in by_class.items()], counts, rows
    cases = [(o.example.path.name, o.example.mesh, o.truth, o.guess) for o in worst[:WORST]]
    pictures = mistakes.confusion_picture(matrix, classes), mistakes.worst_picture(cases, classes, task.aligned)
    write_files(dict(zip((folder / name for name in FILES), (*map(csv_bytes, tables), *pictures), strict=True)))


def _means(rows: Sequence[dict[str, float]]) -> dict[str, Any]:
    """The mean of each score that all the rows have."""
    return {name: float(np.mean([row[name] for row in rows])) for name in rows[0] if all(name in row for row in rows)}
