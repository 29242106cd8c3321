"""Run an experiment and store its figures, each with the recipe and the hardware that gave it."""

import functools
import json
import os
import platform
import shutil
import statistics
import time
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from mtut import config
from mtut.batches import FACE_MAPS
from mtut.datasets import NAMES, Dataset, load_dataset
from mtut.mesh import Mesh, random_rotation
from mtut.mesh.remesh import remesh
from mtut.model import Task
from mtut.storage import digest, write_json
from mtut.training.cache import probe
from mtut.training.comparison import compare, experts_of, gate_weights
from mtut.training.device import choose_device
from mtut.training.experiments import experiment_of
from mtut.training.loop import train
from mtut.training.mixing import train_mixture
from mtut.training.mixtures import mixture_recipe
from mtut.training.recipes import MODELS, Recipe, recipe_for
from mtut.training.rows import Experiment, Row
from mtut.training.runs import RECORD, Run, load_run
from mtut.training.search import score_retrieval


def result_path(name: str, preset: str | None = None) -> Path:
    """Only `laptop` writes `ID.json`, so that a quick run never replaces a real result."""
    preset = config.preset(preset)
    file = f"{name}.json" if preset == "laptop" else f"{name}.{preset}.json"
    return (config.checkout_data() or Path("data")) / "results" / file


def stored(name: str, preset: str | None = None) -> dict[str, Any] | None:
    path = result_path(name, preset)
    return json.loads(path.read_bytes()) if path.exists() else None


def stored_rows(name: str, preset: str | None = None) -> list[dict[str, Any]]:
    return (stored(name, preset) or {}).get("rows", [])


def fingerprint(row: Row, preset: str | None) -> str:
    """A hash of the row's recipe, and of what its preprocessing makes of a fixed mesh, to three digits."""
    recipe = recipe_of(row, preset)
    # Options that are off are left out, so that adding one makes no result stale.
    options = {name: value for name, value in (asdict(recipe) | {"settings": 0} | recipe.settings).items() if value}
    options |= {"held_out": row.held_out} if row.held_out else {}
    if row.experts:
        inputs: Any = [fingerprint(expert, preset) for expert in row.experts]
    else:
        inputs = _inputs(row.model, row.segment, json.dumps(recipe.settings))
    return digest([row.model, row.data, row.aligned, row.seeds, row.validation, options, inputs])


@functools.cache
def _inputs(model: str, segment: bool, settings: str) -> dict[str, str]:
    data = probe(MODELS[model](Task(2, segment=segment), **json.loads(settings)))
    floats = {name: x for name, x in data if torch.is_tensor(x) and x.is_floating_point() and name not in FACE_MAPS}
    return {name: f"{x.abs().mean():.3g}" for name, x in floats.items()}


def recipe_of(row: Row, preset: str | None) -> Recipe:
    if row.experts:
        return mixture_recipe(preset, row.segment, **row.changes)
    return recipe_for(row.model, preset, row.segment, **row.changes)


def reproduce(name: str, preset: str | None = None, stale: bool = False) -> dict[str, Any]:
    """Train every row with every seed, and write the result. After an interrupt, it goes on where it was.

    With `stale`, rows whose stored result is up to date are kept as they are.
    """
    experiment, preset = experiment_of(name), config.preset(preset)
    work, rows = config.data_folder() / "unfinished" / f"{name}.{preset}", []
    before = {(row["label"], row["fingerprint"]): row for row in stored_rows(name, preset)}
    for row in experiment.rows:
        mark = fingerprint(row, preset)
        if stale and (row.label, mark) in before:
            rows.append(before[row.label, mark])
            continue
        runs = [_scores(experiment, row, seed, preset, work / f"{mark}-{seed}.json") for seed in row.seeds]
        accuracies = [run[experiment.metric] for run in runs]
        rows.append(
            {
                "label": row.label,
                "model": row.model,
                "published_percent": row.published,
                "accuracy": statistics.mean(accuracies),
                "std": statistics.stdev(accuracies) if len(runs) > 1 else None,
                "recipe": asdict(recipe_of(row, preset)),
                "fingerprint": mark,
                "runs": runs,
            }
        )
    if stale and rows == list(before.values()):
        return stored(name, preset) or {}
    result = {"id": name, "title": experiment.title, "preset": preset, "hardware": hardware(), "rows": rows}
    write_json(result_path(name, preset), result)
    shutil.rmtree(work, ignore_errors=True)
    return result


def disturbed(mesh: Mesh, rng: np.random.Generator) -> Mesh:
    """The same shape, rotated, rescaled by up to 100 either way, moved and renumbered."""
    vertices = (mesh.vertices @ random_rotation(rng) + rng.normal(size=3)) * 10 ** rng.uniform(-2, 2)
    return mesh.moved(vertices).renumbered(rng)


def hardware() -> str:
    device = choose_device()
    unit = torch.cuda.get_device_name(device) if device.type == "cuda" else f"{os.cpu_count()} CPU cores"
    return f"{unit}, {platform.machine()}, {torch.backends.cpu.get_cpu_capability()}, torch {torch.__version__}"


def data_of(row: Row, seed: int) -> Dataset:
    data = load_dataset(row.data if row.data in NAMES else config.data_folder() / row.data, seed)
    return replace(data, test=[]).with_validation(row.validation, seed) if row.validation else data


def folder_of(row: Row, seed: int, preset: str | None = None) -> Path:
    """Where the row's trained run is kept."""
    return config.data_folder() / "runs" / f"{row.model}-{row.data}-{seed}-{fingerprint(row, preset)[:8]}"


def run_of(row: Row, seed: int, preset: str | None = None) -> Run:
    """The row's kept run, which is trained first if there is none."""
    if (folder_of(row, seed, preset) / RECORD).exists():
        return load_run(folder_of(row, seed, preset))
    return _train(row, data_of(row, seed), seed, preset)


def _split_seed(row: Row, seed: int) -> int:
    """Where the experts have one seed, every seed of their mixture shares them and their split."""
    return seed if not row.experts or seed in row.experts[0].seeds else row.experts[0].seeds[0]


def _train(row: Row, data: Dataset, seed: int, preset: str | None) -> Run:
    data = data.with_validation(row.held_out, seed) if row.held_out else data
    options: dict[str, Any] = {"preset": preset, "seed": seed, "aligned": row.aligned, "overwrite": True}
    if row.experts:
        options["experts"] = [run_of(expert, _split_seed(row, seed), preset) for expert in row.experts]
    unwatched = replace(data, validation=[])  # scored once at the end, and never shown to a gate
    return train(row.model, unwatched, folder_of(row, seed, preset), curves=False, **options, **row.changes)


def _comparison(row: Row, run: Run, experts: list[Run], data: Dataset, split: str, preset: str) -> dict[str, Any]:
    """A mixture of one expert has no choice to make, so it is that expert trained on alone, on the same schedule."""
    control: dict[str, Any] = {"gate": "dense", "imitation": 0, "balance": 0.0, "signal": "training", "curves": False}
    bare, seed = replace(data, validation=[], test=[]), run.record["seed"]
    alone = [train_mixture([expert], bare, preset=preset, seed=seed, **row.changes | control) for expert in experts]
    return compare(run, experts, data, split, [experts_of(single)[0] for single in alone])


def _scores(experiment: Experiment, row: Row, seed: int, preset: str, kept: Path) -> dict[str, Any]:
    """One seed's scores, which are `kept` in a file until the whole experiment is done."""
    if not kept.exists():
        experts = [run_of(expert, _split_seed(row, seed), preset) for expert in row.experts]  # off the clock
        started, data = time.perf_counter(), data_of(row, _split_seed(row, seed))
        run = _train(row, data, seed, preset)
        scores = {"seed": seed} | (run.metrics or run.evaluate(data, "validation"))
        # A resumed run's clock has missed its earlier epochs.
        seconds = max(time.perf_counter() - started, sum(epoch["seconds"] for epoch in run.history))
        scores |= {"epochs": len(run.history), "seconds": round(seconds, 1)}
        split = str(scores["split"])
        if experts:
            steps = [step for epoch in run.history for step in epoch["steps"]]
            choices = gate_weights(run, getattr(data, split)).argmax(axis=1)
            scores["chosen"] = np.bincount(choices, minlength=len(experts)).tolist()
            scores["mean_lambda"] = statistics.mean(step["lambda"] for step in steps)
            if experiment.compared:
                scores["comparison"] = _comparison(row, run, experts, data, split, preset)
        elif data.segment:
            scores["accuracy_unrefined"] = run.evaluate(data, split, refine=False)["accuracy"]
        for suffix in ("", "_probabilities"):
            if "map" + suffix in experiment.also:
                ranked = score_retrieval(run, data, split, probabilities=bool(suffix))
                scores |= {name + suffix: ranked[name] for name in ("map", "ndcg")}
        if experiment.disturbed:
            rng = np.random.default_rng(seed)
            scores["disturbed_accuracy"] = _accuracy(run, data, [disturbed(e.mesh, rng) for e in data.test])
            remeshed = [remesh(e.mesh, len(e.mesh.faces), rng) for e in data.test]
            scores["remeshed_accuracy"] = _accuracy(run, data, remeshed)
        write_json(kept, scores)
    return json.loads(kept.read_bytes())


def _accuracy(run: Run, data: Dataset, altered: list[Mesh]) -> float:
    """Accuracy on altered versions of the test meshes."""
    guesses = run.logits(altered).argmax(dim=1).tolist()
    return statistics.mean(run.classes[g] == e.label for g, e in zip(guesses, data.test, strict=True))
