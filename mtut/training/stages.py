"""The stages that every training goes through, whether the one loop drives it or MME's agent."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from torch_geometric.data import Data

from mtut import MtutError, __version__, config
from mtut.datasets import Dataset, load_dataset
from mtut.datasets.dataset import check_seed
from mtut.model import Task
from mtut.training.checkpoint import refuse_to_overwrite, save_checkpoint
from mtut.training.distributed import leading, wait_for_all
from mtut.training.familiar import Familiar
from mtut.training.recipes import Recipe
from mtut.training.runs import CHECKPOINT, FORMAT, Run

CALIBRATION_MESHES = 256
MOST_COPIES = 250  # a large training set gets fewer remeshed copies of each mesh, but at least one
T = TypeVar("T")


def begin(
    data: Dataset | str | Path, out: str | Path | None, seed: int, validation: float, overwrite: bool
) -> tuple[Dataset, Path | None]:
    """The data set and the run's folder, once both have passed their checks."""
    check_seed(seed)
    folder = None if out is None else Path(out).expanduser()
    if folder and not overwrite:
        refuse_to_overwrite(folder)
    data = data if isinstance(data, Dataset) else load_dataset(data, int(seed))
    data = data.with_validation(validation, int(seed)) if validation else data
    check_classes(data)
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
    return data, folder


def new_record(model: str, preset: str | None, seed: int, recipe: Recipe, task: Task, data: Dataset) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "mtut": __version__,
        "model": model,
        "preset": config.preset(preset),
        "seed": int(seed),
        "recipe": asdict(recipe),
        "task": asdict(task),
        "data": data.name,
        "classes": data.classes,
        "split": {name: [e.mesh.digest for e in getattr(data, name)] for name in ("train", "validation", "test")},
        "targets": data.targets,
        "history": [],
    } | ({} if data.labels in (None, "files") else {"labels": data.labels})


def finish(run: Run, data: Dataset, folder: Path | None) -> Run:
    """Score the run, if there is a test mesh that it has not seen, and save it."""
    if set(run.record["split"]["test"]) - set(run.record["split"]["train"]):
        run.metrics = run.evaluate(data)
    run.familiar = Familiar.of(data.train, data.classes)
    if folder and leading():
        run.save(folder)
        (folder / CHECKPOINT).unlink()
    wait_for_all()
    return run


def copies_for(data: Dataset, wanted: int) -> int:
    return 0 if data.fragile else min(wanted, math.ceil(MOST_COPIES / len(data.train)))


def draw(versions: Sequence[Sequence[T]], chosen: np.ndarray, rng: np.random.Generator) -> list[T]:
    """A version of each chosen mesh. Half of the visits, on average, go to the mesh as it is."""
    return [versions[int(rng.integers(1, len(versions)) * rng.integers(2)) if versions[1:] else 0][i] for i in chosen]


def validation_accuracy(run: Run, held_out: Sequence[Data]) -> float:
    each = zip(run.infer_each(held_out, refine=False, voting=False), held_out, strict=True)
    return sum(float(count_right(*pair)) for pair in each) / len(held_out)


def optimiser_for(parameters: Any, recipe: Recipe) -> torch.optim.Optimizer:
    betas = recipe.beta_1, recipe.beta_2
    return torch.optim.AdamW(parameters, recipe.rate, betas, weight_decay=recipe.weight_decay, fused=True)


def end_epoch(
    run: Run, scores: dict[str, Any], held_out: Sequence[Data], optimiser: torch.optim.Optimizer, folder: Path | None
) -> None:
    """Add the epoch's `scores`, and those on `held_out` meshes, to the history; and keep a checkpoint."""
    if not math.isfinite(scores["loss"]):
        raise MtutError(f"the loss became {scores['loss']} in epoch {len(run.history) + 1}: try a lower rate")
    run.history.append(scores | ({"validation": validation_accuracy(run, held_out)} if held_out else {}))
    if folder and leading():
        save_checkpoint(folder, run, optimiser)


def count_right(logits: torch.Tensor, data: Data) -> torch.Tensor:
    """How many meshes are right. A segmented mesh counts by the weight of its right faces."""
    return (logits.argmax(dim=1) == data.y).float() @ data.weight


def check_classes(data: Dataset) -> None:
    if not data.train:
        raise MtutError(f"{data.name}: there are no training meshes")
    if len(data.classes) < 2:
        raise MtutError(f"{data.name}: training needs at least two classes, each in a folder of its own, or two parts")
    if not data.segment and (untaught := sorted(set(data.classes) - {example.label for example in data.train})):
        raise MtutError(f"{data.name}: these classes have no training mesh: {', '.join(untaught)}")
