"""K-fold cross-validation: on a small set, every mesh gets its turn as a test mesh."""

import statistics
from pathlib import Path
from typing import Any

from mtut import MtutError
from mtut.datasets import Dataset, load_dataset
from mtut.model import Model
from mtut.progress import progress
from mtut.storage import digest, write_json
from mtut.training.checkpoint import refuse_to_overwrite
from mtut.training.distributed import leading
from mtut.training.loop import check_classes, train
from mtut.training.runs import METRICS, RECORD, load_run

PLAN = "folds.json"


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
    data = data if isinstance(data, Dataset) else load_dataset(data, seed)
    versions, folder = data.folds(folds, seed), None if out is None else Path(out).expanduser()
    for version in versions:
        check_classes(version)
    if folder and not overwrite:
        refuse_to_overwrite(folder)
    plan = digest(repr([model, folds, seed, sorted(options.items()), data.classes, data.aligned]))
    own = [kind for kind in (model, *options.get("experts", ())) if isinstance(kind, type)]
    scores, options = [], {"curves": False} | options
    for number, version in enumerate(progress(versions, "folds"), 1):
        place = folder and folder / f"fold-{number}"
        mark = digest([plan, [(e.mesh.digest, e.label) for e in version.train + version.test]])
        if place and not overwrite and (place / RECORD).exists() and _mark(place) == mark:
            run = load_run(place, own)
        else:
            run = train(model, version, place, seed=seed, overwrite=overwrite, **options)
            if place and leading():
                write_json(place / PLAN, mark)
        if not run.metrics:
            raise MtutError(f"{data.name}: the run to start from was trained on all the meshes of fold {number}")
        scores.append(run.metrics)
    each, meshes = [score["accuracy"] for score in scores], [score["meshes"] for score in scores]
    result = {"accuracy": statistics.fmean(each, meshes), "std": statistics.stdev(each), "metric": scores[0]["metric"]}
    result |= {"meshes": sum(meshes), "left_out": sum(score["left_out"] for score in scores), "data": data.name}
    result |= {"split": "cross-validated", "folds": scores}
    if folder and leading():
        write_json(folder / METRICS, result)
    return result


def _mark(place: Path) -> str | None:
    """What the fold in this folder was trained from."""
    return (place / PLAN).read_text().strip('"\n') if (place / PLAN).exists() else None
