"""What can be had with no network: the commonest label, and linear discriminant analysis of a few measures."""

from collections.abc import Sequence

import numpy as np

from mtut.datasets import Example
from mtut.model import Task
from mtut.tasks import task_type

ROWS_A_MESH = 500  # to segment, about this many faces of each training mesh are used


class Baselines:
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
