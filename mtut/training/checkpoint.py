"""Starting from earlier work: resuming an unfinished run, reusing a finished one, and fine-tuning."""

import json
import math
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch.optim import Optimizer

from mtut import MtutError
from mtut.datasets import Dataset
from mtut.model import Model, class_dependent_tensors
from mtut.storage import digest, write_bytes
from mtut.tasks import task_type
from mtut.training.recipes import model_name, recipe_for
from mtut.training.record import Record, Start
from mtut.training.run import CHECKPOINT, METRICS, RECORD, SHAPES, WEIGHTS, Run, cpu_state_dict

FINE_TUNING_DIVISOR = 3  # fine-tuning takes a third of the preset's epochs and steps


def run_folder(out: str | Path | None, may_hold_run: bool) -> Path | None:
    """`out` as a path. Unless it `may_hold_run`, a finished run in it is an error, before any work is done."""
    folder = None if out is None else Path(out).expanduser()
    if folder and not may_hold_run:
        refuse_to_overwrite(folder)
    return folder


def claim(folder: Path | None, overwrite: bool) -> None:
    """Make the folder for a run that is about to train."""
    if folder:
        run_folder(folder, overwrite)
        folder.mkdir(parents=True, exist_ok=True)


def refuse_to_overwrite(folder: Path) -> None:
    """Raise an error if training would replace a finished run, or files that look like one."""
    names = [RECORD] if (folder / CHECKPOINT).exists() else [RECORD, WEIGHTS, METRICS, SHAPES]
    for name in names:
        if (folder / name).exists():
            raise MtutError(f"{folder}: already holds {name}; choose another folder, or pass --overwrite")


def holds_finished(folder: Path, record: Record) -> bool:
    """Whether the folder holds the run of this record, finished and undamaged."""
    try:
        saved = Record.from_json((folder / RECORD).read_bytes())
        return not record.differences(saved) and digest((folder / WEIGHTS).read_bytes()) == saved.weights
    except (OSError, ValueError, KeyError, TypeError):
        return False


def save_checkpoint(folder: Path, run: Run, optimiser: Optimizer) -> None:
    """Save the weights, the optimiser's state and the record in one file, so that they always match."""
    tensors = {f"model/{name}": tensor for name, tensor in cpu_state_dict(run.model).items()}
    for number, state in optimiser.state_dict()["state"].items():
        tensors |= {f"{number}/{name}": tensor.cpu() for name, tensor in state.items()}
    metadata = {"record": json.dumps(run.record.to_dict())}
    write_bytes(folder / CHECKPOINT, safetensors.torch.save(tensors, metadata))


def resume(folder: Path, run: Run, optimiser: Optimizer, overwrite: bool) -> None:
    """Load the folder's checkpoint, if it has one. A checkpoint of another run is an error, unless `overwrite`."""
    if not (folder / CHECKPOINT).exists():
        return
    groups: dict[str, dict[str, torch.Tensor]] = defaultdict(dict)  # "model", and the number of each parameter
    try:
        with safetensors.safe_open(folder / CHECKPOINT, "pt") as file:
            record = Record.from_json(file.metadata()["record"])
            for key in file.keys():  # noqa: SIM118
                group, name = key.split("/", 1)
                groups[group][name] = file.get_tensor(key).clone()
    except (safetensors.SafetensorError, ValueError, KeyError, TypeError):
        obstacle = "a damaged checkpoint; choose another folder"
    else:
        differences = run.record.differences(record)
        if not differences:
            run.model.load_state_dict(groups.pop("model"))
            moments = {int(number): state for number, state in groups.items()}
            optimiser.load_state_dict(optimiser.state_dict() | {"state": moments})
            run.history.extend(record.history)
            return
        what = "set of labels" if differences[0] in ("targets", "labels") else differences[0]
        obstacle = f"an unfinished run with another {what}; repeat its command to resume it"
    if not overwrite:
        raise MtutError(f"{folder}: holds {obstacle}, or pass --overwrite")


def fine_tuning_changes(
    start: Run, model: type[Model], data: Dataset, preset: str | None, changes: dict[str, Any]
) -> dict[str, Any]:
    """The user's `changes` to the recipe, on top of the start's settings and working size, and a shorter schedule."""
    recipe = recipe_for(model, preset, data.segment)
    if start.record.model != model_name(model):
        raise MtutError(f"the run to start from is {start.record.model}, not {model_name(model)}")
    if start.task_type is not task_type(data):
        does, labels = start.task_type.does, task_type(data).labels
        raise MtutError(f"the run to start from {does}, but {data.name} is labelled with {labels}")
    inherited = dict(start.record.recipe.settings)
    if start.model.task.faces:
        inherited["faces"] = start.model.task.faces
    if "epochs" not in changes:
        inherited["epochs"] = math.ceil(recipe.epochs / FINE_TUNING_DIVISOR)
        inherited["min_steps"] = recipe.min_steps // FINE_TUNING_DIVISOR
    return inherited | changes


@torch.no_grad()
def load_pretrained(run: Run, start: Run) -> None:
    """Copy the start's weights and feature statistics. Of the last layer, copy the rows of classes that both have."""
    task, pretrained = run.model.task, start.model.state_dict()
    wider = type(run.model)(replace(task, classes=task.classes + 1), **run.record.recipe.settings)
    head = class_dependent_tensors(run.model, wider)
    for name, tensor in run.model.state_dict().items():
        fixed_axes = slice(1, None) if name in head else slice(None)
        if name not in pretrained or tensor.shape[fixed_axes] != pretrained[name].shape[fixed_axes]:
            aligned = start.model.task.aligned
            advice = "leave its settings alone" if aligned == task.aligned else f"it needs {aligned=}"
            raise MtutError(f"the run to start from has other layers: {advice}")
        if name in head:
            for label in set(run.classes) & set(start.classes):
                tensor[run.classes.index(label)] = pretrained[name][start.classes.index(label)]
        else:
            tensor.copy_(pretrained[name])

    # The start's training meshes count as ours, so that they stay out of every score.
    seen = set(run.record.split.train)
    run.record.split.train += [digest for digest in start.record.split.train if digest not in seen]
    run.record.start = Start(start.record.data, start.record.seed, start.digest)
