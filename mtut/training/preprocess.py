"""From a file to a model's inputs: file -> repaired mesh -> cleaned -> working mesh -> `Model.prepare` -> targets.

The working mesh is the one that a model really sees. It is centred, has unit area unless the task keeps its size, and
has about as many faces as the training meshes. Polygon soup, of loose or crossing triangles, is first made watertight.
"""

import functools
import time
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import joblib
import numpy as np
import torch
from torch_geometric.data import Data

from mtut import prefix_errors
from mtut.datasets import Example
from mtut.datasets.folders import visible_files
from mtut.datasets.predictions import is_prediction
from mtut.mesh import SUFFIXES, Mesh, load, normalise, orient, repair, shapes
from mtut.mesh.io.files import MAX_FACES, check_size
from mtut.mesh.remesh import is_soup, remesh, watertight, with_cavities
from mtut.mesh.repair import remove_debris
from mtut.model import Model, Task
from mtut.progress import progress
from mtut.tasks import task_type
from mtut.training.cache import Cache, checksum

Source = Mesh | Example | str | Path
LEEWAY = 1.5  # a mesh within this factor of the working size keeps its own triangles
FACES_PER_PIECE = 12  # a mesh of very many pieces gets more faces than the working size
MIN_PARALLEL_SECONDS = 20  # less work than this does not repay the cost of starting worker processes


class Working(NamedTuple):
    """A working mesh, with the maps of `Segmentation.face_maps` between its faces and those of its source."""

    mesh: Mesh
    to_working: np.ndarray
    to_source: np.ndarray


def prepare(model: Model, sources: Sequence[Source], copy: int = 0) -> list[Data]:
    """The model's inputs for meshes, files or examples, whatever their units, position, size and defects.

    Examples go through the disk cache, and long work is spread over the cores. A `copy` from 1 up asks for that
    remeshed training copy of each mesh.
    """
    caches = _caches(model) if any(isinstance(source, Example) for source in sources) else (None, None)
    prepared: list[Data] = []
    times = []  # the first few meshes are timed, and workers take over if the rest would be slow
    with progress(None, "preparing meshes", total=len(sources)) as bar:
        for source in sources:
            prepared.append(_prepare_source(model, source, copy, *caches))
            bar.update()
            times.append(time.perf_counter())
            seconds_each = (times[-1] - times[0]) / len(times)  # without the first, which compiles kernels
            if len(times) > 4 and seconds_each * (len(sources) - len(times)) > MIN_PARALLEL_SECONDS:
                break
        if rest := sources[len(prepared) :]:
            cpu_model = deepcopy(model).cpu()
            jobs = (joblib.delayed(_prepare_source)(cpu_model, source, copy, *caches) for source in rest)
            for data in joblib.Parallel(-1, return_as="generator")(jobs):
                prepared.append(data)
                bar.update()
    return prepared


def prepare_labelled(model: Model, examples: Sequence[Example], classes: list[str], copy: int = 0) -> list[Data]:
    """`prepare`, with the targets `y` and their `weight`."""
    prepared = prepare(model, examples, copy)
    for data, example in zip(prepared, examples, strict=True):
        data.y, data.weight = task_type(model.task).targets(data, example, classes)
    return prepared


def prepare_mesh(
    model: Model,
    mesh: Mesh,
    file: str | None = None,
    copy: int = 0,
    mesh_cache: Cache | None = None,
    input_cache: Cache | None = None,
) -> Data:
    """The model's inputs for one repaired mesh. Errors name its `file`."""
    mesh = cleaned(mesh, model.task)
    entry = f"{mesh.digest}-{copy}"
    data = input_cache.read(entry) if input_cache else None
    if data is None:
        with prefix_errors(file or mesh):
            data = model_inputs(model, _cached_working_mesh(mesh, model.task, copy, mesh_cache))
        if input_cache:
            input_cache.write(entry, data)
    task_type(model.task).extend_face_maps(data, mesh)
    return data


def cleaned(mesh: Mesh, task: Task) -> Mesh:
    """A repaired mesh without its debris, and wound as the task's training meshes were."""
    if task.all_outwards:
        mesh = orient(mesh, all_outwards=True)
    return mesh if task.keep_debris else remove_debris(mesh)


def working_mesh(mesh: Mesh, task: Task, copy: int = 0) -> Working:
    """The working mesh of a cleaned mesh. Each `copy` from 1 up has other triangles, and is stretched at random."""
    scale = np.sqrt(mesh.areas.sum())
    working, to_working, to_source = _remeshed(normalise(mesh, turn=not task.aligned), task, copy)
    return Working(working.moved(working.vertices * scale) if task.keep_size else working, to_working, to_source)


def _remeshed(mesh: Mesh, task: Task, copy: int) -> Working:
    size = task.faces or len(mesh.faces)
    fits = size / LEEWAY <= len(mesh.faces) <= size * LEEWAY
    if fits and not copy and not task.watertight:
        identity = np.arange(len(mesh.faces))
        return Working(mesh, identity, identity)

    wrap = task.watertight or (not fits and is_soup(mesh))
    working = with_cavities(watertight(mesh, max(1000, size // 2)), mesh) if wrap else mesh
    size = max(size, FACES_PER_PIECE * int(working.components.max()))
    rng = np.random.default_rng([copy, len(mesh.vertices), int(mesh.areas.argmax())]) if copy else None
    if rng:
        size = round(size * rng.uniform(0.85, 1.15))
    working = remesh(working, size, rng, even=wrap)
    maps = task_type(task).face_maps(mesh, working)
    if rng:
        stretch = rng.normal(1, task_type(task).stretch, 3).clip(0.5, 1.5)
        working = working.moved(working.vertices * stretch)
    return Working(normalise(working), *maps)


def working_meshes(model: Model, examples: Sequence[Example], copy: int = 0) -> Iterator[Mesh]:
    """The examples' working meshes, through the cache."""
    cache = _caches(model)[0]
    for example in progress(examples, "describing shapes"):
        yield _cached_working_mesh(cleaned(example.mesh, model.task), model.task, copy, cache).mesh


def mesh_of(source: Source) -> Mesh:
    """The source's mesh, repaired."""
    if isinstance(source, Mesh):
        check_size(len(source.faces), MAX_FACES)
        return repair(source)
    return source.mesh if isinstance(source, Example) else load(source, MAX_FACES)


def file_of(source: Source) -> str | None:
    if isinstance(source, Mesh):
        return None
    return str(source.path if isinstance(source, Example) else source)


def expand_folder(source: Source, out: str | Path | None) -> list[Source]:
    """If the source is a folder, its meshes, except the predictions that an earlier call wrote into `out`."""
    if not (isinstance(source, str | Path) and Path(source).expanduser().is_dir()):
        return [source]
    output_folder = Path(out).expanduser().resolve() if out else None
    meshes: list[Source] = []
    for file in visible_files(Path(source).expanduser()):
        is_output = is_prediction(file) and file.parent.resolve() == output_folder
        if file.suffix.lower() in SUFFIXES and not is_output:
            meshes.append(file)
    return meshes or [source]  # an empty folder is reported as a bad file


def probe_mesh() -> Mesh:
    """A fixed, irregular test mesh. Caches and stored results use the output on it to detect changes to the code."""
    sphere = shapes.icosphere(2)
    lumps = 1 + 0.3 * np.sin(sphere.vertices @ [[3, 1, 0], [0, 4, 2], [1, 0, 5]] + [1, 2, 3])
    return repair(Mesh(sphere.vertices * lumps * [3, 2, 1], sphere.faces[sphere.centres[:, 0] < 0.8]))


def _prepare_source(model: Model, source: Source, copy: int, *caches: Cache | None) -> Data:
    return prepare_mesh(model, mesh_of(source), file_of(source), copy, *caches)


def model_inputs(model: Model, working: Working) -> Data:
    data = model.prepare(working.mesh)
    task_type(model.task).attach_face_maps(data, *working)
    return data


def _cached_working_mesh(mesh: Mesh, task: Task, copy: int, cache: Cache | None) -> Working:
    entry = f"{mesh.digest}-{copy}"
    if cache and (kept := cache.read(entry)) is not None:
        return Working(Mesh(kept.pos.numpy(), kept.face.numpy()), kept.to_working.numpy(), kept.to_source.numpy())
    working = working_mesh(mesh, task, copy)
    if cache and not np.array_equal(working.mesh.faces, mesh.faces):  # only remeshing is slow enough to keep
        pos, face = torch.tensor(working.mesh.vertices), torch.tensor(working.mesh.faces)
        to_working, to_source = torch.tensor(working.to_working), torch.tensor(working.to_source)
        cache.write(entry, Data(pos=pos, face=face, to_working=to_working, to_source=to_source))
    return working


def _caches(model: Model) -> tuple[Cache, Cache | None]:
    """The cache of working meshes, which all models share; and that of this model's inputs, if it allows one.

    Each is keyed by the settings and by what the code makes of `probe_mesh`, so editing the code starts a new cache.
    """
    task = asdict(model.task) | {"classes": 0}  # the number of classes does not affect the inputs
    mesh_cache = Cache("working", [task, _remeshed_probe(model.task)])
    if model.preparation() is None:
        return mesh_cache, None
    probe = model_inputs(model, working_mesh(probe_mesh(), model.task))
    key = [task, model.preparation(), checksum(probe)]
    return mesh_cache, Cache(type(model).__name__.lower(), key, type(probe))


@functools.cache
def _remeshed_probe(task: Task) -> str:
    return working_mesh(probe_mesh(), task, copy=1).mesh.digest
