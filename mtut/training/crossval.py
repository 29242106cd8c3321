"""K-fold cross-validation, in which every mesh is a test mesh once."""

import statistics
from pathlib import Path
from typing import Any

from mtut import MtutError
from mtut.datasets import Dataset, load_dataset
from mtut.datasets.dataset import check_seed
from mtut.model import Model
from mtut.progress import progress
from mtut.storage import write_json
from mtut.training.checkpoint import refuse_to_overwrite
from mtut.training.devices import is_distributed
from mtut.training.dispatch import train
from mtut.training.loop import check_training_set
from mtut.training.run import METRICS, RECORD


def cross_validate(
    model: str | type[Model],
    data: Dataset | str | Path,
    out: str | Path | None = None,
    *,
    folds: int = 5,
    seed: int = 0,
    overwrite: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Train once for each fold, into `out/fold-N`. The `options` are those of `train`, and a repeated call resumes.

    Returns "accuracy" over all the meshes, its "std" between folds, and each fold's own metrics under "folds".
    """
    if is_distributed():
        raise MtutError("cross-validation runs on one device, not under torchrun")
    check_seed(seed)
    data = data if isinstance(data, Dataset) else load_dataset(data, seed)
    splits = data.folds(folds, seed)
    for split in splits:
        check_training_set(split)
    folder = None if out is None else Path(out).expanduser()
    if folder and (folder / RECORD).exists():
        raise MtutError(f"{folder}: holds a single run; choose another folder for the folds")
    if folder and not overwrite:
        refuse_to_overwrite(folder)

    options = {"curves": False, "reuse": True, "seed": seed, "overwrite": overwrite} | options
    scores = []
    for number, split in enumerate(progress(splits, "folds"), 1):
        run = train(model, split, folder / f"fold-{number}" if folder else None, **options)
        if not run.metrics:
            raise MtutError(f"{data.name}: the run to start from was trained on all the meshes of fold {number}")
        scores.append(run.metrics)

    accuracies, meshes = [score["accuracy"] for score in scores], [score["meshes"] for score in scores]
    result = {
        "accuracy": statistics.fmean(accuracies, meshes),
        "std": statistics.stdev(accuracies),
        "metric": scores[0]["metric"],
        "meshes": sum(meshes),
        "left_out": sum(score["left_out"] for score in scores),
        "data": data.name,
        "split": "cross-validated",
        "folds": scores,
    }
    if folder:
        write_json(folder / METRICS, result)
    return result
