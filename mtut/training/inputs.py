"""From meshes and files to a model's inputs and targets."""

import time
from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path

import joblib
import torch
from torch_geometric.data import Data

from mtut.datasets import Example
from mtut.datasets.parts import PartsExample
from mtut.mesh import Mesh, load, repair
from mtut.mesh.io.files import MAX_FACES, blaming, check_size
from mtut.model import Model
from mtut.progress import progress
from mtut.training.cache import Cache, inputs_of
from mtut.training.working import working_mesh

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
        data = cache.prepared(model, mesh, copy) if cache else inputs_of(model, working_mesh(mesh, model.task, copy))
    if model.task.segment:  # carry the two maps through the repair, to the file's own faces
        data.working_face = data.working_face[torch.tensor(mesh.stand_in)]
        data.file_face = torch.tensor(mesh.origin)[data.file_face]
    return data
