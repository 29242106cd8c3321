"""What an unfinished run keeps after each epoch, so that it can resume exactly."""

import json
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from mtut import MtutError
from mtut.storage import write_bytes
from mtut.training.runs import CHECKPOINT, METRICS, RECORD, SHAPES, WEIGHTS, Run, tensors_of


def refuse_to_overwrite(folder: Path) -> None:
    """Stop before any work if training would replace a finished run, or files that look like one."""
    names = [RECORD] if (folder / CHECKPOINT).exists() else [RECORD, WEIGHTS, METRICS, SHAPES]
    for name in names:
        if (folder / name).exists():
            raise MtutError(f"{folder}: already holds {name}; choose another folder, or pass --overwrite")


def save_checkpoint(folder: Path, run: Run, optimiser: torch.optim.Optimizer) -> None:
    tensors = {f"model/{name}": tensor for name, tensor in tensors_of(run.model).items()}
    for number, state in optimiser.state_dict()["state"].items():
        tensors |= {f"{number}/{name}": tensor.cpu() for name, tensor in state.items()}
    write_bytes(folder / CHECKPOINT, safetensors.torch.save(tensors, {"record": json.dumps(run.record)}))


def released_recipe(folder: Path | None, model: str) -> dict[str, Any]:
    """A checkpoint that is older than `targets` may be older than its preset too. It goes on by its own recipe."""
    with suppress(OSError, safetensors.SafetensorError):
        if folder:
            with safetensors.safe_open(folder / CHECKPOINT, "pt") as file:
                record = json.loads(file.metadata()["record"])
            if "targets" not in record and record["model"] == model:
                settings = record["recipe"].pop("settings")
                return record["recipe"] | settings | ({"flips": 0.0} if model == "meshcnn" else {})
    return {}


def resume(folder: Path, run: Run, optimiser: torch.optim.Optimizer, overwrite: bool) -> None:
    """Take up the folder's checkpoint, if it has one of this very run."""
    if not (folder / CHECKPOINT).exists():
        return
    groups: dict[str, dict[str, torch.Tensor]] = defaultdict(dict)
    try:
        with safetensors.safe_open(folder / CHECKPOINT, "pt") as file:
            record = json.loads(file.metadata()["record"])
            for key in file.keys():  # noqa: SIM118
                group, name = key.split("/", 1)
                groups[group][name] = file.get_tensor(key).clone()
        wanted = json.loads(json.dumps(run.record))
        # An option that the checkpoint lacks was off. `doubt` plays no part in training.
        lacking = {name: value for name, value in wanted["recipe"].items() if not value or name == "doubt"}
        settings = {name: value for name, value in wanted["recipe"]["settings"].items() if not value}
        record["recipe"] = lacking | record["recipe"] | {"settings": settings | record["recipe"]["settings"]}
        record.setdefault("targets", wanted["targets"])
        differing = [
            key for key in wanted | record if key not in ("history", "mtut") and wanted.get(key) != record.get(key)
        ]
        what = differing and ("set of labels" if differing[0] in ("targets", "labels") else differing[0])
        obstacle = what and f"an unfinished run with another {what}; repeat its command to resume it"
    except safetensors.SafetensorError:
        obstacle = "a damaged checkpoint; choose another folder"
    if obstacle and not overwrite:
        raise MtutError(f"{folder}: holds {obstacle}, or pass --overwrite")
    if not obstacle:
        run.model.load_state_dict(groups.pop("model"))
        optimiser.load_state_dict(optimiser.state_dict() | {"state": {int(n): s for n, s in groups.items()}})
        run.history.extend(record["history"])
