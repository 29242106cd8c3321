"""Fine-tuning: start a network from a finished run's weights."""

import math
from dataclasses import replace
from typing import Any

import torch

from mtut import MtutError
from mtut.datasets import Dataset
from mtut.layers.side_inputs import bare_network
from mtut.model import Model, class_dependent_tensors
from mtut.tasks import task_type
from mtut.training.recipes import build_network, model_name, recipe_for
from mtut.training.record import Start
from mtut.training.run import Run

FINE_TUNING_DIVISOR = 3  # fine-tuning takes a third of the preset's epochs and steps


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
    task, network, source = run.model.task, run.model, start.model
    wider = build_network(type(bare_network(network)), replace(task, classes=task.classes + 1), run.record.recipe)
    if type(network) is not type(source):  # only one of them has side inputs
        network, source, wider = bare_network(network), bare_network(source), bare_network(wider)
    pretrained = source.state_dict()
    head = class_dependent_tensors(network, wider)
    for name, tensor in network.state_dict().items():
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

    run.record.add_seen(start.record)
    run.record.start = Start(start.record.data, start.record.seed, start.digest)
