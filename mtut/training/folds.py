"""K-fold cross-validation: on a small set, every mesh gets its turn as a test mesh."""

import json
import statistics
from pathlib import Path
from typing import Any

from mtut import MtutError, config
from mtut.datasets import Dataset, load_dataset
from mtut.datasets.dataset import check_seed
from mtut.model import Model
from mtut.progress import progress
from mtut.storage import digest, write_json
from mtut.training.checkpoint import refuse_to_overwrite
from mtut.training.distributed import place_in_team
from mtut.training.loop import train
from mtut.training.runs import METRICS, RECORD, Run, load_run
from mtut.training.stages import check_classes

PLAN = "fold.json"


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
    if place_in_team()[1] > 1:
        raise MtutError("cross-validation runs on one device, not under torchrun")
    check_seed(seed)
    data = data if isinstance(data, Dataset) else load_dataset(data, seed)
    versions, folder = data.folds(folds, seed), None if out is None else Path(out).expanduser()
    for version in versions:
        check_classes(version)
    if folder and (folder / RECORD).exists():
        raise MtutError(f"{folder}: holds a single run; choose another folder for the folds")
    if folder and not overwrite:
        refuse_to_overwrite(folder)
    own = [kind for kind in (model, *options.get("experts", ())) if isinstance(kind, type)]
    start = options.get("start")
    weights = start and (start if isinstance(start, Run) else load_run(start, own)).digest
    plan = repr([model, seed, sorted(options.items()), config.preset(options.get("preset")), weights, data.aligned])
    scores, options = [], {"curves": False} | options
    for number, version in enumerate(progress(versions, "folds"), 1):
        place = folder and folder / f"fold-{number}"
        mark = digest([plan, data.classes, [(e.mesh.digest, e.target) for e in version.train + version.test]])
        if place and _finished(place, mark, overwrite):
            run = load_run(place, own)
        else:
            run = train(model, version, place, seed=seed, overwrite=overwrite, **options)
        if not run.metrics:
            raise MtutError(f"{data.name}: the run to start from was trained on all the meshes of fold {number}")
        scores.append(run.metrics)
    each, meshes = [score["accuracy"] for score in scores], [score["meshes"] for score in scores]
    result = {"accuracy": statistics.fmean(each, meshes), "std": statistics.stdev(each), "metric": scores[0]["metric"]}
    result |= {"meshes": sum(meshes), "left_out": sum(score["left_out"] for score in scores), "data": data.name}
    result |= {"split": "cross-validated", "folds": scores}
    if folder:
        write_json(folder / METRICS, result)
    return result


def _finished(place: Path, mark: str, overwrite: bool) -> bool:
    """Whether this very fold is trained already. If not, claim its folder."""
    if not (place / PLAN).exists() or json.loads((place / PLAN).read_bytes()) != mark:
        if not overwrite:
            refuse_to_overwrite(place)
        (place / RECORD).unlink(missing_ok=True)
        write_json(place / PLAN, mark)
    return (place / RECORD).exists()
