"""A mixture's experts: open and check the saved ones, train the new ones, and put their runs in place."""

import shutil
from collections.abc import Sequence
from dataclasses import asdict, replace
from itertools import compress, pairwise
from pathlib import Path
from typing import cast

import numpy as np

from mtut import MtutError, option
from mtut.datasets import Dataset, clusters_of
from mtut.layers.side_inputs import bare_network
from mtut.model import Model
from mtut.registry import MIXTURE
from mtut.storage import atomic_path, digest
from mtut.tasks import task_type
from mtut.training import loop
from mtut.training.checkpoint import delete_run
from mtut.training.recipes import MODELS, model_class, model_name, recipe_for
from mtut.training.run import RECORD, WEIGHTS, Run, load_run

Expert = str | Path | Run | type[Model]
EXPERTS, STAGING = "experts", "unfinished-experts"  # folders within a mixture's own


def saved_experts(experts: Sequence[Expert], data: Dataset, options: loop.Options) -> dict[int, Run]:
    """Check every expert before any is trained. Returns those that are runs already, by their position."""
    if isinstance(experts, str | Path) or not experts:
        raise MtutError("experts must be a list of model names or runs, such as ['meshcnn', 'runs/walker']")
    runs = {}
    for position, expert in enumerate(experts):
        if isinstance(expert, type) or (isinstance(expert, str) and expert in MODELS):
            recipe_for(expert, options.preset, data.segment)  # raises an error if the model lacks this task
        else:
            runs[position] = expert if isinstance(expert, Run) else _load_expert(expert, options.device)
            _check_saved_expert(runs[position], str(expert), data, options)
    _check_same_task(runs)
    return runs


def train_new_experts(
    experts: Sequence[Expert], saved: dict[int, Run], data: Dataset, folder: Path | None, options: loop.Options
) -> list[Run]:
    """All the experts as runs. A model that is listed again gets the next seed."""
    runs, changes, options = dict(saved), {}, replace(options, validation=0.0, reuse=True)
    for position, expert in enumerate(experts):
        if position in saved:
            continue
        if runs:  # all the experts must see the same working meshes
            task = next(iter(runs.values())).model.task
            options = replace(options, aligned=task.aligned, keep_size=task.keep_size, task=task)
            changes = {"faces": task.faces}
        network = model_class(cast(str | type[Model], expert))
        out = _folder_for(folder, f"{position + 1}-{model_name(network)}", options.overwrite) if folder else None
        repeats = sum(type(bare_network(runs[other].model)) is network for other in runs.keys() - saved.keys())
        seed = (options.seed + repeats) % 2**32
        runs[position] = loop.train_network(network, data, out, replace(options, seed=seed), changes)
    _check_same_task(runs)
    return [runs[position] for position in range(len(experts))]


def put_in_place(folder: Path, runs: Sequence[Run]) -> None:
    """Once a mixture that may overwrite is saved, let its experts replace those of the earlier one."""
    in_use = {run.record.weights or run.digest for run in runs}
    for weights in list(folder.glob(f"{EXPERTS}/[0-9]*-*/{WEIGHTS}")):
        if digest(weights.read_bytes()) not in in_use:
            delete_run(weights.parent)
    if (folder / STAGING).exists():
        shutil.copytree(folder / STAGING, folder / EXPERTS, dirs_exist_ok=True)
        shutil.rmtree(folder / STAGING)


def _folder_for(mixture: Path, name: str, overwrite: bool) -> Path:
    """Where to train an expert. One that may replace a finished run works on a copy, which it reuses if it can."""
    final, staged = mixture / EXPERTS / name, mixture / STAGING / name
    if overwrite and (final / RECORD).exists() and not staged.exists():
        with atomic_path(staged) as draft:
            shutil.copytree(final, draft)
    return staged if overwrite and staged.exists() else final


def _load_expert(source: str | Path, device: str | None) -> Run:
    try:
        return load_run(source, device=device)
    except MtutError as error:
        if Path(source).expanduser().exists():
            raise
        raise MtutError(f"{error}, nor a model ({', '.join(MODELS)})") from None


def _check_saved_expert(run: Run, name: str, data: Dataset, options: loop.Options) -> None:
    if run.record.model == MIXTURE:
        raise MtutError(f"{name}: a mixture cannot be an expert")
    if run.classes != data.classes or run.task_type is not task_type(data):
        unshared = sorted(set(run.classes) ^ set(data.classes))
        detail = f"only one has {unshared[0]!r}" if unshared else "their order or their task differs"
        raise MtutError(f"{name}: its classes are not those of {data.name}: {detail}")
    asked = {"aligned": options.aligned, "keep_size": options.keep_size or None, "handed": options.handed}
    for setting, wanted in asked.items():
        if wanted not in (None, getattr(run.model.task, setting)):
            raise MtutError(f"{name}: it was trained with {setting}={not wanted}, and the mixture must be too")
    # A test mesh that is also in the training set is left out of every score anyway.
    cluster = clusters_of(data.test + data.train)
    test = list(compress(data.test, ~np.isin(cluster[: len(data.test)], cluster[len(data.test) :])))
    if leaked := int((~run.record.unseen([example for example in test if not example.predicted])).sum()):
        hint = f"for its own split, use {option('data', run.record.data)} {option('seed', run.record.seed)}"
        raise MtutError(f"{name}: it was trained on {leaked} of the test meshes of {data.name}; {hint}")


def _check_same_task(runs: dict[int, Run]) -> None:
    for a, b in pairwise(sorted(runs)):
        first, second = asdict(runs[a].model.task), asdict(runs[b].model.task)
        for key in first:
            if first[key] != second[key] and key not in ("all_outwards", "keep_debris"):
                raise MtutError(f"experts {a + 1} and {b + 1} cannot be mixed: {key} is {first[key]} and {second[key]}")
