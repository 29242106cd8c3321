"""The mesh that a model really sees: normalised, closed if it is soup, and of the size that it was trained at."""

import numpy as np

from mtut.datasets import Dataset
from mtut.mesh import Mesh, normalise
from mtut.mesh.remesh import closest, is_soup, remesh, watertight
from mtut.model import Task
from mtut.progress import progress

LEEWAY = 1.5  # a mesh within this factor of the working size keeps its own triangles
# The deviation of a training copy's scale along each axis. Proportions may define a class, but seldom a part.
STRETCH_TO_CLASSIFY, STRETCH_TO_SEGMENT = 0.08, 0.18
Working = tuple[Mesh, np.ndarray, np.ndarray]


def task_of(data: Dataset, limits: tuple[int, int], aligned: bool | None = None) -> Task:
    """The working size is the training meshes' median face count, held within `limits`."""
    meshes = [example.mesh for example in progress(data.train, "reading meshes")]
    faces = int(np.clip(np.median([len(mesh.faces) for mesh in meshes]), *limits))
    soup = bool(np.mean([is_soup(mesh) for mesh in meshes]) > 0.25)
    return Task(len(data.classes), data.aligned if aligned is None else aligned, data.segment, faces, soup)


def working_mesh(mesh: Mesh, task: Task, copy: int = 0) -> Working:
    """The working mesh; its face nearest to each face of `mesh`; and the face of `mesh` nearest to each of its own.

    Copies from 1 up are for training. Each has other triangles, and is stretched.
    """
    mesh = working = normalise(mesh, turn=not task.aligned)
    size, same = task.faces or len(mesh.faces), np.arange(len(mesh.faces))
    fits = size / LEEWAY <= len(mesh.faces) <= size * LEEWAY
    if fits and not copy and not task.watertight:
        return mesh, same, same
    rng = np.random.default_rng([copy, len(mesh.vertices), int(mesh.areas.argmax())]) if copy else None
    if wrap := task.watertight or (not fits and is_soup(mesh)):
        working = watertight(mesh, max(1000, size // 2))
    working = remesh(working, round(size * rng.uniform(0.85, 1.15)) if rng else size, rng, even=wrap)
    there, back = (
        closest(a, b.centres)[0] if task.segment else same[:0] for a, b in [(working, mesh), (mesh, working)]
    )
    if rng:
        stretch = STRETCH_TO_SEGMENT if task.segment else STRETCH_TO_CLASSIFY
        working = working.moved(working.vertices * rng.normal(1, stretch, 3).clip(0.5, 1.5))
    return normalise(working), there, back
