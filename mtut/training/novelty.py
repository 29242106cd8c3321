"""Novelty detection: is a shape unlike those that a run was trained on?

A network's confidence does not tell, because it can be high on any input. So this compares shapes, without the network.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import safetensors.numpy
from scipy.spatial.distance import cdist

from mtut.datasets import Example
from mtut.mesh import Mesh
from mtut.progress import progress

POINTS = 384  # sampled on each surface
DISTANCE_BINS, SLOPE_BINS = (0.04, 0.08, 0.12, 0.17, 0.23, 0.3), 4
MAX_MESHES, MIN_PER_CLASS = 600, 40  # how many signatures a run keeps
MARGIN = 1.5  # an unfamiliar shape is this many times further from its class than training meshes usually are


def signature(mesh: Mesh, seed: int = 0) -> np.ndarray:
    """(24,) a log histogram over pairs of nearby surface points, by their distance and their slope to the surface.

    Distances are taken at unit area. It tells thin from thick and flat from round, in any pose or triangulation.
    """
    rng, area = np.random.default_rng(seed), mesh.areas.sum()
    quantiles = (np.arange(POINTS) + rng.random(POINTS)) / POINTS  # stratified, so the points spread evenly
    faces = np.cumsum(mesh.areas / area)[:-1].searchsorted(quantiles)
    points = np.einsum("nk,nkc->nc", rng.dirichlet([1, 1, 1], POINTS), mesh.vertices[mesh.faces[faces]])
    points, normals = (points - points[0]) / np.sqrt(area), mesh.area_vectors[faces] / mesh.areas[faces, None]

    distances = cdist(points, points)
    i, j = np.nonzero(distances < DISTANCE_BINS[-1])
    heights = normals @ points.T  # of point j along the normal of point i
    slope = np.abs(heights[i, j] - heights[i, i]) / (distances[i, j] + 1e-9)
    slope_bin = (slope * SLOPE_BINS).astype(int).clip(0, SLOPE_BINS - 1)
    bins = np.digitize(distances[i, j], DISTANCE_BINS) * SLOPE_BINS + slope_bin
    return np.log(np.bincount(bins, minlength=len(DISTANCE_BINS) * SLOPE_BINS) / POINTS**2 + 1e-3)


class NoveltyDetector:
    """The `signatures` (N, 24) of training meshes, and their `classes` (N,). To segment, all are of class 0."""

    def __init__(self, signatures: np.ndarray, classes: np.ndarray) -> None:
        self.signatures, self.classes = signatures, classes

    @classmethod
    def fit(cls, examples: Sequence[Example], classes: list[str]) -> "NoveltyDetector":
        by_class = defaultdict(list)
        for i in np.random.default_rng(0).permutation(len(examples)):
            by_class[classes.index(examples[i].label) if examples[i].label else 0].append(examples[i].mesh)
        per_class = max(MIN_PER_CLASS, MAX_MESHES // len(by_class))
        kept = [(number, mesh) for number, meshes in by_class.items() for mesh in meshes[:per_class]]
        signatures = [signature(mesh, seed) for seed, (_, mesh) in enumerate(progress(kept, "describing shapes"), 1)]
        return cls(np.array(signatures, np.float16), np.array([number for number, _ in kept], np.int32))

    @classmethod
    def from_bytes(cls, content: bytes) -> "NoveltyDetector":
        return cls(**safetensors.numpy.load(content))

    def to_bytes(self) -> bytes:
        return safetensors.numpy.save({"signatures": self.signatures, "classes": self.classes})

    def score(self, mesh: Mesh, label: int) -> float:
        """The mesh's distance from the nearest training mesh of a class, scaled so that above 1 it is unfamiliar."""
        whitening, points, gaps = self._whitened
        has_neighbour, in_class = np.isfinite(gaps), self.classes == label
        if not has_neighbour.any():  # one mesh of each class does not show how much a class varies
            return 0.0
        usual = np.quantile(gaps[has_neighbour], 0.75)  # a floor, for a class whose few meshes are much alike
        threshold = MARGIN * max(usual, np.quantile(np.r_[usual, gaps[in_class & has_neighbour]], 0.95))
        return float(cdist([signature(mesh) @ whitening], points[in_class]).min() / threshold)

    @cached_property
    def _whitened(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The matrix that whitens the within-class covariance, the whitened signatures, and each one's distance
        to its nearest neighbour in its class.
        """
        x = self.signatures.astype(float)
        residuals, gaps = x.copy(), np.full(len(x), np.inf)
        masks = [self.classes == label for label in np.unique(self.classes)]
        for in_class in masks:
            residuals[in_class] -= x[in_class].mean(axis=0)
        covariance, size = residuals.T @ residuals / len(x), x.shape[1]
        # The fewer meshes there are, the more the covariance is shrunk towards the identity.
        ridge = max(0.1, size / max(1, len(x) - len(masks))) * np.trace(covariance) / size + 1e-9
        whitening = np.linalg.inv(np.linalg.cholesky(covariance + ridge * np.eye(size))).T
        for in_class in masks:
            distances = cdist(x[in_class] @ whitening, x[in_class] @ whitening)
            np.fill_diagonal(distances, np.inf)
            gaps[in_class] = distances.min(axis=1)
        return whitening, x @ whitening, gaps
