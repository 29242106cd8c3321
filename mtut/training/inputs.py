"""From meshes to batches: normalise, prepare once (through the disk cache), sample and collate."""

import copy
import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch_geometric.data import Batch, Data

from mtut import __version__, config
from mtut.datasets import Example
from mtut.mesh import Mesh, load, normalise, repair, shapes
from mtut.mesh.files import blaming
from mtut.model import Model
from mtut.progress import progress
from mtut.storage import digest, write_bytes

Source = Mesh | Example | str | Path


def prepare(model: Model, sources: Sequence[Source]) -> list[Data]:
    """The model's inputs for meshes, files or examples, whatever their units, position and defects.

    Examples go through the disk cache, if the model declares its `preparation`.
    """
    cached = model.preparation() is not None and any(isinstance(source, Example) for source in sources)
    cache = Cache(model) if cached else None
    prepared = []
    for source in progress(sources, "preparing meshes"):
        if isinstance(source, Mesh):
            prepared.append(_prepare(model, repair(source)))
            continue
        mesh, path = (source.mesh, source.path) if isinstance(source, Example) else (load(source), source)
        with blaming(path):
            prepared.append(cache.prepared(mesh) if cache else _prepare(model, mesh))
    return prepared


def collate(model: Model, prepared: Sequence[Data], rng: np.random.Generator | None = None) -> Batch:
    """One batch on the model's device. Without `rng`, each mesh draws the same sample on every call."""
    samples = [model.sample(copy.copy(data), rng or np.random.default_rng(0)) for data in prepared]
    return Batch.from_data_list(samples).to(next(model.parameters()).device)


def probe(model: Model) -> Data:
    """What the model makes of one fixed, lumpy, open mesh. It changes when the preparing code does."""
    sphere = shapes.icosphere(2)
    lumps = 1 + 0.3 * np.sin(sphere.vertices @ [[3, 1, 0], [0, 4, 2], [1, 0, 5]] + [1, 2, 3])
    return _prepare(
        model, repair(Mesh(sphere.vertices * lumps * [3, 2, 1], sphere.faces[sphere.centres[:, 0] < 0.8]))
    )


class Cache:
    """One safetensors file a mesh, named by the mesh's hash, in a folder named by the preparation's."""

    def __init__(self, model: Model) -> None:
        self.model, example = model, probe(model)
        self.kind = type(example)
        key = [__version__, model.preparation(), model.task.aligned, digest(_to_bytes(example))]
        self.folder = config.data_folder() / "cache" / f"{type(model).__name__.lower()}-{digest(key)}"

    def prepared(self, mesh: Mesh) -> Data:
        path = self.folder / f"{mesh.digest}.safetensors"
        with (
            suppress(OSError, SafetensorError),
            safe_open(path, "pt") as file,
        ):  # a damaged entry is made again
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
            return self.kind(**tensors, **json.loads(file.metadata()["rest"]))
        data = _prepare(self.model, mesh)
        with suppress(OSError):  # a read-only or full disk costs time only
            write_bytes(path, _to_bytes(data))
        return data


def _prepare(model: Model, mesh: Mesh) -> Data:
    return model.prepare(normalise(mesh, turn=not model.task.aligned))


def _to_bytes(data: Data) -> bytes:
    tensors = {name: value.contiguous() for name, value in data if torch.is_tensor(value)}
    return save(tensors, {"rest": json.dumps({name: value for name, value in data if name not in tensors})})
