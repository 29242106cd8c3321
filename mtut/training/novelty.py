"""Novelty detection: is a shape unlike those that a run was trained on?

A network's confidence does not tell, because it can be high on any input. So this compares shapes, without the network.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property

import numpy as np
import safetensors.numpy
from scipy.spatial.distance import cdist
from torch import Tensor

from mtut.datasets import Example
from mtut.mesh import Mesh

POINTS = 384  # sampled on each surface
DISTANCE_BINS, SLOPE_BINS = (0.04, 0.08, 0.12, 0.17, 0.23, 0.3), 4
MAX_MESHES, MIN_PER_CLASS = 600, 40  # how many training meshes a detector keeps
MARGIN = 1.75  # an unfamiliar shape is this many times further from its class than training meshes usually are
MIN_PARTS_GAP = 0.2  # the least change of `part_layout` that counts as unfamiliar
CUT_MARGIN = 1.2  # in place of `MARGIN`, for the parts of a mesh that is cut open, which is a sign of a crop in itself
MIN_CUT = 0.25  # such a mesh has this much more `boundary_length` than any training mesh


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


def reference_examples(examples: Sequence[Example]) -> list[Example]:
    """The training examples that a detector keeps: a seeded choice from each class."""
    by_class = defaultdict(list)
    for i in np.random.default_rng(0).permutation(len(examples)):
        by_class[examples[i].label].append(examples[i])
    return [e for members in by_class.values() for e in members[: max(MIN_PER_CLASS, MAX_MESHES // len(by_class))]]


def boundary_length(mesh: Mesh) -> float:
    """The length of all the mesh's holes and open ends, at unit area."""
    return mesh.edge_lengths[mesh.edge_degrees == 1].sum() / np.sqrt(mesh.areas.sum())


def part_layout(mesh: Mesh, logits: Tensor) -> np.ndarray:
    """(2 C,) the square root of each predicted part's area, and a quarter of its border's length, at unit area."""
    labels, count, area = logits.argmax(dim=1).numpy(), logits.shape[1], mesh.areas.sum()
    f, g = labels[mesh.hinges // 3]
    sides = mesh.edge_lengths[mesh.face_edges].ravel()
    sides[mesh.hinges[:, f == g]] = 0  # which leaves the borders between parts, and the mesh's own boundary
    borders = np.bincount(np.repeat(labels, 3), sides, count)
    return np.r_[np.sqrt(np.bincount(labels, mesh.areas, count)), borders / 4] / np.sqrt(area)


@dataclass
class NoveltyDetector:
    """What a run keeps of its training meshes. A run of format 1 has only the first two, taken before remeshing."""

    signatures: np.ndarray  # (N, 24) of working meshes, and of their remeshed copies
    classes: np.ndarray  # (N,) to segment, all are 0
    meshes: np.ndarray | None = None  # (N,) the training mesh that each came from
    parts: np.ndarray | None = None  # (meshes, 2 C) to segment, each mesh's `part_layout`
    boundaries: np.ndarray | None = None  # (meshes,) and its `boundary_length`

    def to_bytes(self) -> bytes:
        return safetensors.numpy.save({name: array for name, array in asdict(self).items() if array is not None})

    def is_unfamiliar(self, mesh: Mesh, label: int, parts: np.ndarray | None = None) -> bool | None:
        """Whether a mesh is far from all the training meshes of a class. None if there are too few to tell.

        To segment, it is also unfamiliar if its predicted `parts` have other proportions, as on a cropped scan.
        """
        whitening, points, gaps = self._whitened
        has_neighbour, in_class = np.isfinite(gaps), self.classes == label
        if not has_neighbour.any():
            return None
        if self.meshes is not None and (len({*self.meshes[has_neighbour]}) < 10 or len({*self.meshes[in_class]}) < 3):
            return None
        if self.parts is not None and self.boundaries is not None:
            usual = np.quantile(np.sort(cdist(self.parts, self.parts), axis=1)[:, 1], 0.99)  # to the nearest other mesh
            margin = CUT_MARGIN if boundary_length(mesh) > self.boundaries.max() + MIN_CUT else MARGIN
            if cdist([parts], self.parts).min() > max(MIN_PARTS_GAP, margin * usual):
                return True
        usual = np.quantile(gaps[has_neighbour], 0.75)  # a floor, for a class whose few meshes are much alike
        usual = max(usual, np.quantile(np.r_[usual, gaps[in_class & has_neighbour]], 0.95))
        return bool(cdist([signature(mesh) @ whitening], points[in_class]).min() > MARGIN * usual)

    @cached_property
    def _whitened(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The within-class whitening matrix, the whitened signatures, and each one's gap to its class's nearest."""
        x, labels = self.signatures.astype(float), np.unique(self.classes)
        meshes, residuals = np.arange(len(x)) if self.meshes is None else self.meshes, x.copy()
        for label in labels:
            residuals[self.classes == label] -= x[self.classes == label].mean(axis=0)
        covariance, size = residuals.T @ residuals / len(x), x.shape[1]
        # The fewer meshes there are, the more the covariance is shrunk towards the identity.
        ridge = max(0.1, size / max(1, len(set(meshes)) - len(labels))) * np.trace(covariance) / size + 1e-9
        whitening = np.linalg.inv(np.linalg.cholesky(covariance + ridge * np.eye(size))).T
        points, gaps = x @ whitening, np.empty(len(x))
        for in_class in (self.classes == label for label in labels):
            is_other = meshes[in_class, None] != meshes[in_class]
            gaps[in_class] = cdist(points[in_class], points[in_class]).min(axis=1, where=is_other, initial=np.inf)
        return whitening, points, gaps
