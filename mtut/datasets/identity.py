"""When two files count as the same mesh or subject. Splits, folds, mixtures and scores all decide it here.

They do if they are in one `group`, or if one is a copy of the other: the same triangles in any format, units, pose or
numbering, to within the rounding of the coarser file.
"""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from mtut.mesh import Mesh, connected, normalise

MIN_TOLERANCE, MAX_TOLERANCE = 1e-4, 4e-3
TOLERANCE, INVARIANTS, KEY_LENGTH = 0, slice(1, None), 14  # the columns of a shape key


def shape_key(mesh: Mesh) -> np.ndarray:
    """(14,) how far rounding may have moved the mesh's invariants, and then the 13 invariants."""
    invariants, step, tolerance = _invariants(mesh), _rounding_step(mesh), 0.0
    if step > MIN_TOLERANCE / 4 * np.sqrt(mesh.areas.sum()):  # then measure what errors of that size do to this mesh
        errors = np.random.default_rng(0).uniform(-step / 2, step / 2, (8, *mesh.vertices.shape))
        tolerance = 2.5 * max(np.abs(_invariants(mesh.moved(mesh.vertices + e)) - invariants).max() for e in errors)
        if mesh.edge_lengths.min() < 3 * step:  # rounding has probably merged some vertices too
            tolerance += step / np.sqrt(mesh.areas.sum())
    return np.r_[np.clip(tolerance, MIN_TOLERANCE, MAX_TOLERANCE), invariants]


def _invariants(mesh: Mesh) -> np.ndarray:
    mesh = normalise(mesh)
    scale = np.sqrt(mesh.areas @ (mesh.centres**2).sum(axis=1))
    centres, vertices = mesh.centres / scale, mesh.vertices / scale
    shorter_axes = np.sqrt(np.abs(np.linalg.eigvalsh(centres.T * mesh.areas @ centres)[:2]))
    # The distributions of distance from the middle, as Fourier coefficients. That of the area describes the shape.
    # That of the vertices tells apart two meshes of much the same shape, but rounding can merge vertices, so it and
    # the face count weigh less.
    frequencies = np.array([2, 4, 6])
    of_area = mesh.areas @ np.exp(1j * np.linalg.norm(centres, axis=1)[:, None] * frequencies) / frequencies
    of_vertices = np.exp(1j * np.linalg.norm(vertices, axis=1)[:, None] * frequencies[1:]).mean(axis=0) / 20
    waves = np.r_[of_area, of_vertices]
    return np.r_[shorter_axes, waves.real, waves.imag, np.log(len(mesh.faces)) / 50]


def clusters(keys: Sequence[np.ndarray], groups: Sequence[str | None]) -> np.ndarray:
    """A number for each mesh, from its `shape_key` and its group. Those that count as the same share a number."""
    distinct, node = np.unique(np.reshape(keys, (-1, KEY_LENGTH)), axis=0, return_inverse=True)
    invariants, links = distinct[:, INVARIANTS], []
    for one, copies in enumerate(KDTree(invariants).query_ball_point(invariants, distinct[:, TOLERANCE], p=np.inf)):
        links += [(one, other) for other in copies]
    first_of_group: dict[str, int] = {}
    links += [(first_of_group.setdefault(group, one), one) for group, one in zip(groups, node, strict=True) if group]
    return connected(len(distinct), *np.array(links, int).reshape(-1, 2).T)[node]


def _rounding_step(mesh: Mesh) -> float:
    """The spacing of the coordinates that the file can hold: by its decimals, or by single precision."""
    sample, step = mesh.vertices[:: 1 + len(mesh.vertices) // 100], 0.0
    for decimal in 10.0 ** -np.arange(10):
        if decimal < np.ptp(sample) and np.abs(sample / decimal - np.rint(sample / decimal)).max() < 0.02:
            # The grid is the shape's own if it is as coarse as the triangles (voxels), or has few values in use (CAD).
            varied = len(np.unique(sample)) > min(30, sample.size / 2)
            step = decimal if varied and decimal < np.median(mesh.edge_lengths) / 3 else 0.0
            break
    if (sample.astype(np.float32) == sample).all():
        step = max(step, float(np.spacing(np.float32(np.abs(sample).max()))))
    return step
