"""Is a shape like those that a run was trained on? Confidence does not say: a network can be sure of nonsense."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.spatial.distance import cdist

from mtut.datasets import Example
from mtut.mesh import Mesh
from mtut.progress import progress

POINTS, RINGS, SLOPES = 384, (0.04, 0.08, 0.12, 0.17, 0.23, 0.3), 4
MOST_KEPT, LEAST_OF_A_CLASS = 600, 40
MARGIN = 1.5


def signature(mesh: Mesh, seed: int = 0) -> np.ndarray:
    """(24,) the logarithms of how often a pair of surface points is so far apart, and so steeply across the surface.

    Only near pairs count, at unit area. They tell thin from thick and flat from round, in any pose or triangulation.
    """
    rng, area = np.random.default_rng(seed), mesh.areas.sum()
    faces = np.cumsum(mesh.areas / area)[:-1].searchsorted((np.arange(POINTS) + rng.random(POINTS)) / POINTS)
    points = np.einsum("nk,nkc->nc", rng.dirichlet([1, 1, 1], POINTS), mesh.vertices[mesh.faces[faces]])
    points, normals = (points - points[0]) / np.sqrt(area), mesh.area_vectors[faces] / mesh.areas[faces, None]
    distances = cdist(points, points)
    i, j = np.nonzero(distances < RINGS[-1])
    heights = normals @ points.T
    slope = np.abs(heights[i, j] - heights[i, i]) / (distances[i, j] + 1e-9)
    bins = np.digitize(distances[i, j], RINGS) * SLOPES + (slope * SLOPES).astype(int).clip(0, SLOPES - 1)
    return np.log(np.bincount(bins, minlength=len(RINGS) * SLOPES) / POINTS**2 + 1e-3)


class Familiar:
    """The `signatures` (N, 24) of training meshes, and their `classes` (N,). To segment, all are of class 0."""

    def __init__(self, signatures: np.ndarray, classes: np.ndarray) -> None:
        self.signatures, self.classes = signatures, classes

    @classmethod
    def of(cls, examples: Sequence[Example], classes: list[str]) -> "Familiar":
        by_class = defaultdict(list)
        for at in np.random.default_rng(0).permutation(len(examples)):
            by_class[classes.index(examples[at].label) if examples[at].label else 0].append(examples[at].mesh)
        most = max(LEAST_OF_A_CLASS, MOST_KEPT // len(by_class))
        kept = [(number, mesh) for number, meshes in by_class.items() for mesh in meshes[:most]]
        signatures = [signature(mesh, at + 1) for at, (_, mesh) in enumerate(progress(kept, "describing shapes"))]
        return cls(np.array(signatures, np.float16), np.array([number for number, _ in kept], np.int32))

    def strangeness(self, mesh: Mesh, number: int) -> float:
        """How far the mesh is from the nearest training mesh of a class. Above 1, it is unfamiliar."""
        whiten, points, gaps = self._space
        if not (known := np.isfinite(gaps)).any():  # one mesh of each class shows nothing of how a class varies
            return 0.0
        mine = self.classes == number
        usual = np.quantile(gaps[known], 0.75)  # for a class whose few meshes happen to be much alike
        reach = MARGIN * max(usual, np.quantile(np.r_[usual, gaps[mine & known]], 0.95))
        return float(cdist([signature(mesh) @ whiten], points[mine]).min() / reach)

    @cached_property
    def _space(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The map after which a class varies alike in all directions; the mapped signatures; and each one's distance
        to the nearest other of its class. The fewer the meshes, the less their covariance is trusted.
        """
        x = self.signatures.astype(float)
        spread, gaps = x.copy(), np.full(len(x), np.inf)
        members = [self.classes == number for number in np.unique(self.classes)]
        for mine in members:
            spread[mine] -= x[mine].mean(axis=0)
        covariance, size = spread.T @ spread / len(x), x.shape[1]
        ridge = max(0.1, size / max(1, len(x) - len(members))) * np.trace(covariance) / size + 1e-9
        whiten = np.linalg.inv(np.linalg.cholesky(covariance + ridge * np.eye(size))).T
        for mine in members:
            between = cdist(x[mine] @ whiten, x[mine] @ whiten)
            np.fill_diagonal(between, np.inf)
            gaps[mine] = between.min(axis=1)
        return whiten, x @ whiten, gaps
