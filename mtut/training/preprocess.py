"""From a file to a model's inputs: file -> repaired mesh -> cleaned -> working mesh -> `Model.prepare` -> targets.

The working mesh is the one that a model really sees. It is centred, has unit area unless the task keeps its size, and
has about as many faces as the training meshes. Polygon soup, of loose or crossing triangles, is first made watertight.
"""

import functools
import time
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import joblib
import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from mtut import prefix_errors
from mtut.datasets import Example
from mtut.datasets.folders import visible_files
from mtut.datasets.predictions import is_prediction
from mtut.mesh import SUFFIXES, Mesh, load, normalise, orient, remove_debris, repair, shapes
from mtut.mesh.io.files import MAX_FACES, check_size
from mtut.mesh.remesh import closest, interpolation, is_soup, remesh, watertight, with_cavities
from mtut.model import Model, Task, to_tensor
from mtut.progress import progress
from mtut.storage import digest
from mtut.tasks import task_type
from mtut.training.cache import Cache, to_bytes

Source = Mesh | Example | str | Path
LEEWAY = 1.5  # a mesh within this factor of the working size keeps its own triangles
FACES_PER_PIECE = 12  # a mesh of very many pieces gets more faces than the working size
MIN_PARALLEL_SECONDS = 20  # less work than this does not repay the cost of starting worker processes
_normalised = functools.lru_cache(maxsize=1)(normalise)  # so that all the views of a file share the work on it


class Working(NamedTuple):
    """A working mesh, and how it lies on its source."""

    mesh: Mesh
    on_source: np.ndarray  # (V, 3) its vertices on the normalised source, before any stretch
    to_source: np.ndarray  # (F,) the face of the source that is nearest to each of its own


def prepare(model: Model, sources: Sequence[Source], copy: int = 0) -> list[Data]:
    """The model's inputs for meshes, files or examples, whatever their units, position, size and defects.

    Examples go through the disk cache, and long work is spread over the cores. `working_mesh` describes `copy`.
    """
    caches = _caches(model) if copy >= 0 and any(isinstance(source, Example) for source in sources) else (None, None)
    prepared: list[Data] = []
    times = []  # the first few meshes are timed, and workers take over if the rest would be slow
    with progress(None, "preparing meshes", total=len(sources)) as bar:
        for source in sources:
            prepared.append(prepare_mesh(model, source, copy, caches))
            bar.update()
            times.append(time.perf_counter())
            seconds_each = (times[-1] - times[0]) / len(times)  # without the first, which compiles kernels
            if len(times) > 4 and seconds_each * (len(sources) - len(times)) > MIN_PARALLEL_SECONDS:
                break
        if rest := sources[len(prepared) :]:
            cpu_model = deepcopy(model).cpu()
            jobs = (joblib.delayed(prepare_mesh)(cpu_model, source, copy, caches) for source in rest)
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


def prepare_mesh(model: Model, source: Source, copy: int = 0, caches: tuple = (None, None)) -> Data:
    """The model's inputs for one source, through the `_caches` if they are given."""
    mesh, (mesh_cache, input_cache) = cleaned(mesh_of(source), model.task), caches
    entry = f"{mesh.digest}-{copy}"
    data = input_cache.read(entry) if input_cache else None
    if data is None:
        with prefix_errors(file_of(source) or mesh):
            data = model_inputs(model, _cached_working_mesh(mesh, model.task, copy, mesh_cache))
        if input_cache:
            input_cache.write(entry, data)
    if model.task.segment:
        data.file_face = torch.tensor(mesh.origin)[data.file_face]
    return data


def cleaned(mesh: Mesh, task: Task) -> Mesh:
    """A repaired mesh without its debris, and wound as the task's training meshes were."""
    if task.all_outwards:
        mesh = orient(mesh, all_outwards=True)
    return mesh if task.keep_debris else remove_debris(mesh)


def working_mesh(mesh: Mesh, task: Task, copy: int = 0) -> Working:
    """The working mesh of a cleaned mesh. Each `copy` but 0 has other triangles.

    Those above 0 are for training, and are stretched at random. Those below 0 are further views to predict from.
    """
    scale = np.sqrt(mesh.areas.sum())
    working = _remeshed(_normalised(mesh, not task.aligned), task, copy)
    return working._replace(mesh=working.mesh.moved(working.mesh.vertices * scale)) if task.keep_size else working


def _remeshed(mesh: Mesh, task: Task, copy: int) -> Working:
    size = task.faces or len(mesh.faces)
    fits = size / LEEWAY <= len(mesh.faces) <= size * LEEWAY
    if fits and not copy and not task.watertight:
        return Working(mesh, mesh.vertices, np.arange(len(mesh.faces)))

    wrap = task.watertight or (not fits and is_soup(mesh))
    working = with_cavities(watertight(mesh, max(1000, size // 2)), mesh) if wrap else mesh
    size = max(size, FACES_PER_PIECE * int(working.components.max()))
    rng = np.random.default_rng([abs(copy), len(mesh.vertices), int(mesh.areas.argmax())]) if copy else None
    size = round(size * rng.uniform(0.85, 1.15)) if rng else size
    working = remesh(working, size, rng, even=wrap)
    stretch = rng.normal(1, task_type(task).stretch, 3).clip(0.5, 1.5) if rng and copy > 0 else 1
    stretched = normalise(working.moved(working.vertices * stretch))
    return Working(stretched, working.vertices, closest(mesh, working.centres)[0])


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
    return None if isinstance(source, Mesh) else str(source.path if isinstance(source, Example) else source)


def expand_folder(source: Source, out: str | Path | None) -> list[Source]:
    """If the source is a folder, its meshes, except the predictions that an earlier call wrote into `out`."""
    if not (isinstance(source, str | Path) and Path(source).expanduser().is_dir()):
        return [source]
    output_folder = Path(out).expanduser().resolve() if out else None
    files = (file for file in visible_files(Path(source).expanduser()) if file.suffix.lower() in SUFFIXES)
    meshes: list[Source] = [f for f in files if not (is_prediction(f) and f.parent.resolve() == output_folder)]
    return meshes or [source]  # an empty folder is reported as a bad file


def probe_mesh() -> Mesh:
    """A fixed, irregular test mesh. Caches and stored results use the output on it to detect changes to the code."""
    sphere = shapes.icosphere(2)
    lumps = 1 + 0.3 * np.sin(sphere.vertices @ [[3, 1, 0], [0, 4, 2], [1, 0, 5]] + [1, 2, 3])
    return repair(Mesh(sphere.vertices * lumps * [3, 2, 1], sphere.faces[sphere.centres[:, 0] < 0.8]))


def model_inputs(model: Model, working: Working) -> Data:
    """What the model prepares and, to segment, the `FACE_MAPS` that give it targets and carry its predictions back."""
    data, mesh = model.prepare(working.mesh), working.mesh
    if model.task.segment:
        data.working_points, data.working_faces = to_tensor(working.on_source), to_tensor(mesh.faces)
        data.file_face, data.area_share = to_tensor(working.to_source), to_tensor(mesh.areas / mesh.areas.sum())
    return data


def to_file(task: Task, source: Callable, logits: list[Tensor], views: list[Data], points: Any = None) -> Tensor:
    """Carry logits from working meshes to their file's faces, or to `points` (N, 3) in its units. `source` reads it.

    Probabilities are interpolated, so that a border can run through a working face, and averaged over the `views`.
    """
    if not task.segment:
        return torch.stack(logits).mean(dim=0)
    mesh, total = cleaned(source(), task), 0
    rows = torch.tensor(mesh.stand_in) if points is None else slice(None)
    if points is None and len(views) == 1 and np.array_equal(views[0].working_faces, mesh.faces):  # not remeshed
        return logits[0][rows]
    # As unused vertices, the points move with the mesh.
    posed = normalise(mesh if points is None else mesh.moved(np.r_[mesh.vertices, points]), turn=not task.aligned)
    targets = posed.centres if points is None else posed.vertices[len(mesh.vertices) :]
    for on_working, data in zip(logits, views, strict=True):
        total += interpolation(Mesh(data.working_points, data.working_faces), targets) @ on_working.softmax(1).numpy()
    return torch.as_tensor(total).div_(len(views)).clamp_min_(1e-30).log_()[rows]


def _cached_working_mesh(mesh: Mesh, task: Task, copy: int, cache: Cache | None) -> Working:
    entry = f"{mesh.digest}-{copy}"
    if cache and (kept := cache.read(entry)) is not None:
        return Working(Mesh(kept.pos.numpy(), kept.face.numpy()), kept.on_source.numpy(), kept.to_source.numpy())
    working = working_mesh(mesh, task, copy)
    if cache and not np.array_equal(working.mesh.faces, mesh.faces):  # only remeshing is slow enough to keep
        pos, face, on_source, to_source = map(torch.tensor, (working.mesh.vertices, working.mesh.faces, *working[1:]))
        cache.write(entry, Data(pos=pos, face=face, on_source=on_source.float(), to_source=to_source))
    return working


def _caches(model: Model) -> tuple[Cache, Cache | None]:
    """The cache of working meshes, which all models share; and that of this model's inputs, if it allows one.

    Each is keyed by the settings and by what the code makes of `probe_mesh`, so editing the code starts a new cache.
    """
    task = asdict(model.task) | {"classes": 0}  # the number of classes does not affect the inputs
    mesh_cache = Cache("working", [Working._fields, task, _remeshed_probe(model.task)])
    if model.preparation() is None:
        return mesh_cache, None
    probe = model_inputs(model, working_mesh(probe_mesh(), model.task))
    key = [task, model.preparation(), digest(to_bytes(probe))]
    return mesh_cache, Cache(type(model).__name__.lower(), key, type(probe))


@functools.cache
def _remeshed_probe(task: Task) -> str:
    return working_mesh(probe_mesh(), task, copy=1).mesh.digest
