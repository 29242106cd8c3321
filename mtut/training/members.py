"""Find, train and check the experts of a mixture."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from mtut import MtutError, config
from mtut.datasets import Dataset
from mtut.model import Model
from mtut.training.loop import train
from mtut.training.recipes import MODELS, model_class, model_name, recipe_for
from mtut.training.runs import RECORD, Run, load_run

Expert = str | Path | Run | type[Model]
HELD_OUT = 0.2  # the share that new experts leave for the gate, if the data has no validation meshes


def gather(
    experts: Sequence[Expert], data: Dataset, folder: Path | None, seed: int, hold_out: bool, options: dict[str, Any]
) -> list[Run]:
    """The experts as runs. Those that exist are checked before any is trained. `options` go to `train`."""
    if isinstance(experts, str | Path) or not experts:
        raise MtutError("experts must be a list of model names or runs, such as ['meshcnn', 'runs/walker']")
    runs: dict[int, Run] = {}
    kinds: dict[int, type[Model]] = {}
    for at, expert in enumerate(experts):
        if isinstance(expert, type) or (isinstance(expert, str) and expert in MODELS):
            kinds[at] = model_class(expert)
            recipe_for(expert, options["preset"], data.segment)  # refuses a task that it lacks
        else:
            runs[at] = expert if isinstance(expert, Run) else _open(expert, options["device"])
            _check(runs[at], str(expert), data, options["aligned"])
    if first := next(iter(runs.values()), None):  # new experts must see the same working meshes as the saved ones
        options = options | {"aligned": first.model.task.aligned, "faces": first.model.task.faces}
    if hold_out and not data.validation:
        data = data.with_validation(HELD_OUT, seed)
    for at, kind in kinds.items():
        twins = list(kinds.values())[: list(kinds).index(at)].count(kind)  # the same model again gets another seed
        out = folder and folder / "experts" / f"{at + 1}-{model_name(kind)}"
        runs[at] = _trained(kind, data, out, (seed + twins) % 2**32, options)
        options = options | {"faces": runs[at].model.task.faces}
    for at, run in runs.items():
        theirs, ours = asdict(run.model.task), asdict(runs[0].model.task)
        for key in ours:
            if theirs[key] != ours[key]:
                raise MtutError(f"experts 1 and {at + 1} cannot be mixed: {key} is {ours[key]} and {theirs[key]}")
    return [runs[at] for at in range(len(experts))]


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
    if out and (out / RECORD).exists() and not options["overwrite"]:
        run = load_run(out, kind, options["device"])
        aligned = data.aligned if options["aligned"] is None else options["aligned"]
        wanted = [seed, config.preset(options["preset"]), data.classes], [e.mesh.digest for e in data.train], aligned
        found = [run.record[key] for key in ("seed", "preset", "classes")], run.record["split"]["train"]
        if (*found, run.model.task.aligned) == wanted:
            return run
    return train(kind, data, out, seed=seed, **options)
