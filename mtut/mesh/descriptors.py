"""Numbers that describe a surface around each vertex. Their scales suit a mesh of unit area."""

from collections.abc import Sequence
from functools import lru_cache, partial

import numba
import numpy as np
import robust_laplacian
import scipy.linalg
import scipy.sparse.linalg
from scipy.special import softmax

from mtut.mesh.core import Mesh, sum_rows
from mtut.mesh.repair import first_equal_row

# At unit area the k-th eigenvalue is near 4 pi k (Weyl's law), so 48 of them cover these energies.
MODES, ENERGIES = 48, (4.0, 400.0)
EXACT_SPIN = 4000  # above this many vertices, spin images use a coarse grid of points
POSITION, NORMAL, DESCRIPTORS = slice(0, 3), slice(3, 6), slice(6, None)  # the columns of `with_pose`
SPIN_IMAGE = slice(22, None)


def vertex_areas(mesh: Mesh) -> np.ndarray:
    """(V,) a third of the area of the faces around each vertex."""
    return np.bincount(mesh.faces.ravel(), np.repeat(mesh.areas / 3, 3), len(mesh.vertices))


def vertex_normals(mesh: Mesh) -> np.ndarray:
    """(V, 3) the area-weighted mean of the normals around each vertex; zero where they cancel."""
    total = sum_rows(np.repeat(mesh.area_vectors, 3, axis=0), mesh.faces.ravel(), len(mesh.vertices))
    floor = 1e-6 * vertex_areas(mesh) + 1e-300
    return total / np.maximum(np.linalg.norm(total, axis=1), floor)[:, None]


def spectrum(mesh: Mesh, modes: int = MODES) -> tuple[np.ndarray, np.ndarray]:
    """The Laplacian's lowest eigenvalues (k,) and eigenvectors (V, k), of which there may be under `modes`.

    Each separate piece has a constant eigenvector with eigenvalue 0. Those are left out.
    """
    stiffness, mass = robust_laplacian.mesh_laplacian(np.array(mesh.vertices), np.array(mesh.faces))
    size, pieces = len(mesh.vertices), mesh.components.max() + 1
    if (wanted := min(modes + pieces, size)) > size // 4:
        values, vectors = scipy.linalg.eigh(stiffness.toarray(), mass.toarray(), subset_by_index=(0, wanted - 1))
    else:
        start = np.random.default_rng(0).normal(size=size)
        solve = partial(scipy.sparse.linalg.eigsh, stiffness, M=mass, sigma=-1 / mass.sum(), v0=start)
        values, vectors = solve(wanted, tol=1e-8)
        # On a symmetric shape eigenvalues repeat, and a quick solve can miss some of the copies.
        if np.diff(np.sort(values)[pieces:]).min(initial=np.inf) < 1e-7 * values.max():
            values, vectors = solve(wanted * 3 // 2, tol=0)
    order = np.argsort(values)[pieces:wanted]
    return values[order], vectors[:, order]


def wave_kernel_signature(values: np.ndarray, vectors: np.ndarray, count: int = 16) -> np.ndarray:
    """(V, count) how strongly each vertex moves in each band of frequencies (Aubry et al. 2011).

    A band is a mean of the squared eigenvectors, with Gaussian weights around one logarithmic energy.
    """
    energies, step = np.linspace(np.log(ENERGIES[0]), np.log(ENERGIES[1]), count, retstep=True)
    weights = softmax(-((np.log(values.clip(1e-12))[:, None] - energies) ** 2) / (2 * step**2), axis=0)
    return vectors**2 @ weights


def spin_images(mesh: Mesh, radius: float = 0.25, bins: int = 4) -> np.ndarray:
    """(V, bins * bins) where the nearby area lies, seen by spinning round each normal (Johnson and Hebert 1999).

    A bin's row is the distance from the normal's line, 0 to `radius`, and its column the height along the normal,
    -`radius` to `radius` / 2: a closed surface lies mostly below. A point is shared among the four nearest bins.
    """
    others, areas = mesh.vertices, vertex_areas(mesh)
    if len(areas) > EXACT_SPIN:
        # Merge the vertices into grid cells far smaller than a bin, so that time grows linearly.
        cell = np.unique(first_equal_row(np.floor(others * (6 / radius))), return_inverse=True)[1]
        others = sum_rows(others * areas[:, None], cell, int(cell.max()) + 1)
        areas = np.bincount(cell, areas)
        others /= areas.clip(1e-300)[:, None]
    images = _spin(mesh.vertices, vertex_normals(mesh), np.ascontiguousarray(others.T), areas, radius, bins)
    return images.reshape(-1, bins * bins)


def local_descriptors(
    mesh: Mesh, values: np.ndarray, vectors: np.ndarray, radii: Sequence[float], rescaled: bool = True
) -> np.ndarray:
    """(V, 16 + 16 radii) wave kernel signatures from the mesh's `spectrum`, and a spin image of each radius."""
    signature, images = wave_kernel_signature(values, vectors), np.hstack([spin_images(mesh, r) for r in radii])
    return np.hstack([np.log(signature + 1e-2), np.sqrt(images)] if rescaled else [signature, images])


def with_pose(mesh: Mesh, descriptors: np.ndarray) -> np.ndarray:
    """(V, 38) the columns `POSITION`, `NORMAL` and `DESCRIPTORS`."""
    return np.concatenate([mesh.vertices, vertex_normals(mesh), descriptors], axis=1)


def context_features(mesh: Mesh, pose: bool) -> np.ndarray:
    """(V, 32) `local_descriptors`, standardised over the mesh; or (V, 38) if `pose` puts position and normal first.

    Standardising removes much of what differs between sources of meshes.
    """
    descriptors = _standardised_descriptors(mesh)
    return with_pose(mesh, descriptors) if pose else descriptors.copy()


def context_channels(pose: bool) -> int:
    """The width of `context_features`."""
    return 38 if pose else 32


@lru_cache(maxsize=8)  # the experts of a mixture ask about the same meshes in turn
def _standardised_descriptors(mesh: Mesh) -> np.ndarray:
    descriptors, areas = local_descriptors(mesh, *spectrum(mesh), radii=[0.12]), vertex_areas(mesh)
    descriptors -= np.average(descriptors, axis=0, weights=areas)
    return descriptors / np.sqrt(np.average(descriptors**2, axis=0, weights=areas) + 1e-4)


@numba.njit(cache=True)
def _spin(
    points: np.ndarray, normals: np.ndarray, others: np.ndarray, areas: np.ndarray, radius: float, bins: int
) -> np.ndarray:
    count, scale = len(areas), (bins - 1) / radius
    images = np.zeros((len(points), bins, bins))
    image, rows, columns = np.empty((bins + 2, bins + 2)), np.empty(count), np.empty(count)
    for v in range(len(points)):
        for u in range(count):  # a loop with no branches, which the compiler can vectorise
            x, y, z = others[0, u] - points[v, 0], others[1, u] - points[v, 1], others[2, u] - points[v, 2]
            height = x * normals[v, 0] + y * normals[v, 1] + z * normals[v, 2]
            rows[u] = np.sqrt(abs(x * x + y * y + z * z - height * height)) * scale
            columns[u] = (height + radius) * scale / 1.5 + 1
        image[:] = 0  # with a margin, which takes what falls off the edge
        for u in range(count):
            if rows[u] < bins and 0 <= columns[u] < bins + 1:
                row, column = int(rows[u]), int(columns[u])
                down, right = (rows[u] - row) * areas[u], columns[u] - column
                image[row, column] += (areas[u] - down) * (1 - right)
                image[row, column + 1] += (areas[u] - down) * right
                image[row + 1, column] += down * (1 - right)
                image[row + 1, column + 1] += down * right
        images[v] = image[:bins, 1 : bins + 1]
    return images
