"""From meshes to batches: normalise, prepare once (through the disk cache), sample and collate."""

import functools
import json
import time
from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import asdict
from pathlib import Path

import joblib
import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch_geometric.data import Data

from mtut import __version__, config
from mtut.datasets import Example
from mtut.datasets.parts import PartsExample
from mtut.mesh import Mesh, load, repair, shapes
from mtut.mesh.files import MAX_FACES, blaming, check_size
from mtut.model import Model, Task
from mtut.progress import progress
from mtut.storage import digest, write_bytes
from mtut.training.working import Working, working_mesh

Source = Mesh | Example | str | Path
WORTH_WORKERS = 20  # seconds of work left: less does not pay for starting processes


def prepare(model: Model, sources: Sequence[Source], copy: int = 0) -> list[Data]:
    """The model's inputs for meshes, files or examples, whatever their units, position, size and defects.

    Examples go through the disk cache. Long work is spread over the cores.
    `copy` asks for a remeshed training copy.
    """
    cached = any(isinstance(source, Example) for source in sources)
    cache, times = Cache(model) if cached else None, []
    prepared: list[Data] = []
    with progress(None, "preparing meshes", total=len(sources)) as bar:
        for source in sources:
            prepared.append(_prepare_source(model, source, copy, cache))
            bar.update()
            times.append(time.perf_counter())
            # The pace leaves out the first mesh, which also pays for compiling.
            pace = (times[-1] - times[0]) / len(times)
            if len(times) > 4 and pace * (len(sources) - len(times)) > WORTH_WORKERS:
                break
        if rest := sources[len(prepared) :]:
            job, portable = joblib.delayed(_prepare_source), deepcopy(model).cpu()
            for data in joblib.Parallel(-1, return_as="generator")(job(portable, s, copy, cache) for s in rest):
                prepared.append(data)
                bar.update()
    return prepared


def labelled(model: Model, examples: Sequence[Example], classes: list[str], copy: int = 0) -> list[Data]:
    """Prepared data with targets `y` and their `weight`, which adds up to 1 on each mesh.

    Faces weigh half by their area and half equally, and nothing if they are unlabelled.
    """
    prepared = prepare(model, examples, copy)
    for data, example in zip(prepared, examples, strict=True):
        if isinstance(example, PartsExample):
            y = torch.from_numpy(example.truth.faces[data.file_face])
            weight = (data.area_share + 1 / len(y)) * (y >= 0)
            data.y, data.weight = y.clamp_min(0), weight / weight.sum().clamp_min(1e-9)
        else:
            data.y, data.weight = torch.tensor([classes.index(example.label)]), torch.ones(1)
    return prepared


def probe(model: Model) -> Data:
    """What the model makes of one fixed, lumpy, open mesh. It changes when the preparing code does."""
    return _prepare(model, working_mesh(_probe_mesh(), model.task))


def _probe_mesh() -> Mesh:
    sphere = shapes.icosphere(2)
    lumps = 1 + 0.3 * np.sin(sphere.vertices @ [[3, 1, 0], [0, 4, 2], [1, 0, 5]] + [1, 2, 3])
    return repair(Mesh(sphere.vertices * lumps * [3, 2, 1], sphere.faces[sphere.centres[:, 0] < 0.8]))


@functools.cache
def _remeshed_probe(task: Task) -> str:
    return working_mesh(_probe_mesh(), task, copy=1)[0].digest


class Cache:
    """One safetensors file a mesh, named by the mesh's hash, in a folder named by the preparation's.

    Remeshing is kept apart in the same way, so that all models share it. It is all that is kept for a model that
    declares no `preparation`.
    """

    def __init__(self, model: Model) -> None:
        root, key = config.data_folder() / "cache", [__version__, asdict(model.task) | {"classes": 0}]
        self.remeshed = root / f"remeshed-{digest([*key, _remeshed_probe(model.task)])}"
        self.folder = None
        if model.preparation() is not None:
            self.kind = type(example := probe(model))
            inputs = digest([*key, model.preparation(), digest(_to_bytes(example))])
            self.folder = root / f"{type(model).__name__.lower()}-{inputs}"

    def prepared(self, model: Model, mesh: Mesh, copy: int) -> Data:
        name = f"{mesh.digest}-{copy}.safetensors"
        if not self.folder or (data := _read(self.folder / name, self.kind)) is None:
            data = _prepare(model, self._working(mesh, model.task, copy, name))
            if self.folder:
                _write(self.folder / name, data)
        return data

    def _working(self, mesh: Mesh, task: Task, copy: int, name: str) -> Working:
        if (kept := _read(self.remeshed / name, Data)) is not None:
            return Mesh(kept.pos.numpy(), kept.face.numpy()), kept.there.numpy(), kept.back.numpy()
        working, there, back = working_mesh(mesh, task, copy)
        if not np.array_equal(working.faces, mesh.faces):
            arrays = {"pos": working.vertices, "face": working.faces, "there": there, "back": back}
            _write(self.remeshed / name, Data(**{key: torch.tensor(array) for key, array in arrays.items()}))
        return working, there, back


def _read(path: Path, kind: type[Data]) -> Data | None:
    with suppress(OSError, SafetensorError), safe_open(path, "pt") as file:  # a damaged entry is made again
        tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        return kind(**tensors, **json.loads(file.metadata()["rest"]))
    return None


def _write(path: Path, data: Data) -> None:
    with suppress(OSError):  # a read-only or full disk costs time only
        write_bytes(path, _to_bytes(data))


def opened(source: Source) -> tuple[Mesh, str | None]:
    """The repaired mesh, and its file if it has one."""
    if isinstance(source, Mesh):
        check_size(len(source.faces), MAX_FACES)
        return repair(source), None
    return (source.mesh, str(source.path)) if isinstance(source, Example) else (load(source, MAX_FACES), str(source))


def _prepare_source(model: Model, source: Source, copy: int, cache: Cache | None) -> Data:
    return prepare_opened(model, *opened(source), copy, cache)


def prepare_opened(model: Model, mesh: Mesh, file: str | None, copy: int = 0, cache: Cache | None = None) -> Data:
    with blaming(file or repr(mesh)):
        data = cache.prepared(model, mesh, copy) if cache else _prepare(model, working_mesh(mesh, model.task, copy))
    if model.task.segment:  # carry the two maps through the repair, to the file's own faces
        data.working_face = data.working_face[torch.tensor(mesh.stand_in)]
        data.file_face = torch.tensor(mesh.origin)[data.file_face]
    return data


def _prepare(model: Model, with_maps: Working) -> Data:
    working, there, back = with_maps
    data = model.prepare(working)
    if model.task.segment:
        data.working_face, data.file_face = torch.tensor(there), torch.tensor(back)
        data.area_share = torch.tensor(working.areas, dtype=torch.float32)
    return data


def _to_bytes(data: Data) -> bytes:
    tensors = {name: value.contiguous() for name, value in data if torch.is_tensor(value)}
    return save(tensors, {"rest": json.dumps({name: value for name, value in data if name not in tensors})})
