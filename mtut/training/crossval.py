"""K-fold cross-validation, in which every mesh is a test mesh once."""

import shutil
import statistics
from pathlib import Path
from typing import Any

from mtut import MtutError, option
from mtut.datasets import Dataset, DataSource, check_seed, load_dataset
from mtut.model import Model
from mtut.progress import progress
from mtut.storage import json_bytes, write_bytes
from mtut.training.checkpoint import RunFolder, delete_run, refuse_to_overwrite
from mtut.training.devices import is_distributed
from mtut.training.diagnose import check_training_set
from mtut.training.dispatch import train
from mtut.training.report import REPORT, summarise, write_report
from mtut.training.run import CHECKPOINT, METRICS, RECORD, Folder

STAGING = "unfinished-folds"


def cross_validate(
    model: str | type[Model],
    data: DataSource,
    out: Folder = None,
    *,
    folds: int = 5,
    seed: int = 0,
    overwrite: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Train once for each fold, into `out/fold-N`. The `options` are those of `train`, and a repeated call resumes.

    Returns the metrics over all the meshes, the accuracy's "std" between folds, and each fold's own under "folds".
    """
    if is_distributed():
        raise MtutError("cross-validation runs on one device, not under torchrun")
    check_seed(seed)
    data = data if isinstance(data, Dataset) else load_dataset(data, seed)
    splits = data.folds(folds, seed)
    for split in splits:
        check_training_set(split)
    folder = None if out is None else Path(out).expanduser()
    if folder:
        _check_folder(folder, splits, overwrite)

    # Finished folds are replaced only once all the new ones are complete.
    replacing = folder and overwrite and any((folder / name).exists() for name in (METRICS, STAGING))
    work = folder / STAGING if folder and replacing else folder
    options = {"curves": False, "reuse": True, "seed": seed, "overwrite": overwrite} | options
    scores, outcomes = [], []
    for number, split in enumerate(progress(splits, "folds"), 1):
        run = train(model, split, work / f"fold-{number}" if work else None, **options)
        if run.metrics:  # a fold may hold only predictions, or meshes that the run to start from has seen
            metrics, own = run.score(split)
            scores.append(metrics)
            outcomes += [outcome._replace(fold=number) for outcome in own]
    if len(scores) < 2:
        raise MtutError(f"{data.name}: fewer than two folds have a mesh that is new to their run")

    result = summarise(outcomes, run.classes, run.task_type) | {"data": data.name, "split": "cross-validated"}
    result |= {"std": statistics.stdev(score["accuracy"] for score in scores), "folds": scores}
    result["left_out"] = sum(score["left_out"] for score in scores)
    if folder and work:
        _check_folder(folder, splits, overwrite)  # another process may have used it meanwhile
        if overwrite:
            _put_in_place(work, folder, folds)
        write_bytes(folder / METRICS, json_bytes(result))
        write_report(folder / REPORT, outcomes, run.classes, run.model.task)
    return result


def _check_folder(folder: Path, splits: list[Dataset], overwrite: bool) -> None:
    if (folder / RECORD).exists():
        raise MtutError(f"{folder}: holds a single run; choose another folder for the folds")
    if not overwrite:
        refuse_to_overwrite(folder)
    for number, split in enumerate(splits, 1):
        begun = RunFolder(folder / f"fold-{number}", overwrite, reuse=True).format_1_run()
        if begun and set(begun.split.test) != {example.digest for example in split.test}:
            raise MtutError(f"{folder}: holds folds that were drawn differently; {option('overwrite')} starts again")


def _put_in_place(work: Path, folder: Path, folds: int) -> None:
    """Delete the runs of earlier folds, but no file of the user's, and move the new folds from `work` to `folder`."""
    for old in folder.glob("fold-*"):
        old_number = old.name.removeprefix("fold-")
        is_fold = old_number.isdecimal() and any((old / name).exists() for name in (RECORD, CHECKPOINT))
        if is_fold and (work != folder or int(old_number) > folds):
            delete_run(old)
    if work != folder:
        for number in range(1, folds + 1):
            shutil.copytree(work / f"fold-{number}", folder / f"fold-{number}", dirs_exist_ok=True)
        shutil.rmtree(work)
