"""Fine-tuning: start a network from a saved run's weights."""

from dataclasses import replace
from typing import Any

import torch

from mtut import MtutError
from mtut.datasets import Dataset
from mtut.model import Model
from mtut.training.recipes import Recipe, model_name
from mtut.training.runs import Run

SHORTER = 3  # a start that knows much already needs this many times fewer updates


def inherited(start: Run, kind: type[Model], data: Dataset, recipe: Recipe, changes: dict[str, Any]) -> dict[str, Any]:
    """Changes to the preset's `recipe`: the start's network and working size, a shorter schedule, then the user's."""
    if start.record["model"] != model_name(kind):
        raise MtutError(f"the run to start from is {start.record['model']}, not {model_name(kind)}")
    if start.model.task.segment != data.segment:
        does, wanted = ("classifies", "parts") if data.segment else ("segments", "classes")
        raise MtutError(f"the run to start from {does}, but {data.name} is labelled with {wanted}")
    shorter = {"epochs": -(-recipe.epochs // SHORTER), "min_steps": recipe.min_steps // SHORTER}
    size = {"faces": start.model.task.faces} if start.model.task.faces else {}
    return start.record["recipe"]["settings"] | size | ({} if "epochs" in changes else shorter) | changes


@torch.no_grad()
def take_over(run: Run, start: Run) -> None:
    """Copy the start's weights and feature statistics. Of the last layer, copy the rows of classes that both have."""
    network, theirs = run.model, start.model.state_dict()
    wider = type(network)(replace(network.task, classes=network.task.classes + 1), **run.record["recipe"]["settings"])
    for (name, ours), other in zip(network.state_dict().items(), wider.state_dict().values(), strict=True):
        by_class = int(ours.shape != other.shape)
        if name not in theirs or ours.shape[by_class:] != theirs[name].shape[by_class:]:
            aligned = start.model.task.aligned
            advice = "leave its settings alone" if aligned == network.task.aligned else f"it needs {aligned=}"
            raise MtutError(f"the run to start from has other layers: {advice}")
        if not by_class:
            ours.copy_(theirs[name])
        for label in set(run.classes) & set(start.classes) if by_class else ():
            ours[run.classes.index(label)] = theirs[name][start.classes.index(label)]
    # What the start has learned from stays out of every score.
    seen = set(run.record["split"]["train"])
    run.record["split"]["train"] += [digest for digest in start.record["split"]["train"] if digest not in seen]
    run.record["start"] = {key: start.record[key] for key in ("data", "seed")} | {"weights": start.digest}
