"""Find, train and check the experts of a mixture."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from itertools import pairwise
from pathlib import Path
from typing import Any, cast

from mtut import MtutError, config
from mtut.datasets import Dataset
from mtut.model import Model
from mtut.training.loop import train
from mtut.training.recipes import MODELS, model_class, model_name, recipe_for
from mtut.training.runs import Run, load_run

Expert = str | Path | Run | type[Model]


def saved_experts(experts: Sequence[Expert], data: Dataset, options: dict[str, Any]) -> dict[int, Run]:
    """Check every expert before any is trained, and open those that are runs. `options` are those of `train`."""
    if isinstance(experts, str | Path) or not experts:
        raise MtutError("experts must be a list of model names or runs, such as ['meshcnn', 'runs/walker']")
    runs = {}
    for at, expert in enumerate(experts):
        if isinstance(expert, type) or (isinstance(expert, str) and expert in MODELS):
            recipe_for(expert, options["preset"], data.segment)  # refuses a task that it lacks
        else:
            runs[at] = expert if isinstance(expert, Run) else _open(expert, options["device"])
            _check(runs[at], str(expert), data, options["aligned"])
    _check_alike(runs)
    return runs


def all_experts(
    experts: Sequence[Expert],
    saved: dict[int, Run],
    data: Dataset,
    folder: Path | None,
    seed: int,
    options: dict[str, Any],
) -> list[Run]:
    """Train the experts that are not `saved`. A model that comes again gets the next seed."""
    runs, kinds = dict(saved), []
    for at, expert in enumerate(experts):
        if at not in runs:
            if first := next(iter(runs.values()), None):  # all must see the same working meshes
                options = options | {"aligned": first.model.task.aligned, "faces": first.model.task.faces}
            kinds.append(kind := model_class(cast(str | type[Model], expert)))
            out = folder and folder / "experts" / f"{at + 1}-{model_name(kind)}"
            runs[at] = _trained(kind, data, out, (seed + kinds.count(kind) - 1) % 2**32, options)
    _check_alike(runs)
    return [runs[at] for at in range(len(experts))]


def _check_alike(runs: dict[int, Run]) -> None:
    for (a, one), (b, other) in pairwise(sorted(runs.items())):
        ours, theirs = asdict(one.model.task), asdict(other.model.task)
        for key in ours:
            if ours[key] != theirs[key]:
                raise MtutError(f"experts {a + 1} and {b + 1} cannot be mixed: {key} is {ours[key]} and {theirs[key]}")


def _open(source: str | Path, device: str | None) -> Run:
    try:
        return load_run(source, device=device)
    except MtutError as error:
        if Path(source).expanduser().exists():
            raise
        raise MtutError(f"{error}, nor a model ({', '.join(MODELS)})") from None


def _check(run: Run, name: str, data: Dataset, aligned: bool | None) -> None:
    if run.record["model"] == "mme":
        raise MtutError(f"{name}: a mixture cannot be an expert")
    if run.classes != data.classes or run.model.task.segment != data.segment:
        odd = sorted(set(run.classes) ^ set(data.classes))
        detail = f"only one has {odd[0]!r}" if odd else "their order or their task differs"
        raise MtutError(f"{name}: its classes are not those of {data.name}: {detail}")
    if aligned is not None and aligned != run.model.task.aligned:
        raise MtutError(f"{name}: it was trained with aligned={run.model.task.aligned}, and the mixture must be too")
    # A test mesh that also stands in the training set is left out of every score anyway.
    test = {e.mesh.digest for e in data.test} - {e.mesh.digest for e in data.train}
    if leaked := len(test & set(run.record["split"]["train"])):
        hint = f"; for its own split, use --data {run.record['data']} --seed {run.record['seed']}"
        raise MtutError(f"{name}: it was trained on {leaked} of the test meshes of {data.name}{hint}")


def _trained(kind: type[Model], data: Dataset, out: Path | None, seed: int, options: dict[str, Any]) -> Run:
    """Train an expert, unless an interrupted call has finished this very one."""
    with suppress(MtutError):
        if out:
            run = load_run(out, kind, options["device"])
            record = run.record
            aligned = data.aligned if options["aligned"] is None else options["aligned"]
            wanted = seed, config.preset(options["preset"]), data.classes, [e.mesh.digest for e in data.train], aligned
            found = record["seed"], record["preset"], run.classes, record["split"]["train"], run.model.task.aligned
            if (
                found == wanted
                and record.get("targets", data.targets) == data.targets
                and options.get("faces") in (None, run.model.task.faces)
            ):
                return run
    return train(kind, data, out, seed=seed, **options)
