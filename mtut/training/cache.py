"""The disk cache of prepared meshes. Its keys follow the mesh, the settings and the preparing code."""

import functools
import json
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch_geometric.data import Data

from mtut import __version__, config
from mtut.mesh import Mesh, repair, shapes
from mtut.model import Model, Task
from mtut.storage import digest, write_bytes
from mtut.training.working import Working, working_mesh


def probe(model: Model) -> Data:
    """What the model makes of one fixed, lumpy, open mesh. It changes when the preparing code does."""
    return inputs_of(model, working_mesh(_probe_mesh(), model.task))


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
            data = inputs_of(model, self._working(mesh, model.task, copy, name))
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


def inputs_of(model: Model, with_maps: Working) -> Data:
    """What the model makes of a working mesh, with the maps back to its source."""
    working, there, back = with_maps
    data = model.prepare(working)
    if model.task.segment:
        data.working_face, data.file_face = torch.tensor(there), torch.tensor(back)
        data.area_share = torch.tensor(working.areas, dtype=torch.float32)
    return data


def _to_bytes(data: Data) -> bytes:
    tensors = {name: value.contiguous() for name, value in data if torch.is_tensor(value)}
    return save(tensors, {"rest": json.dumps({name: value for name, value in data if name not in tensors})})
