"""Run an experiment and store its figures, each with the recipe and the hardware that gave it."""

import json
import os
import platform
import shutil
import statistics
import time
from dataclasses import asdict, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from mtut import config
from mtut.datasets import NAMES, Dataset, Example, load_dataset
from mtut.datasets.licensed import read_3d_future, read_partnet, read_shapenet
from mtut.mesh import Mesh, random_rotation
from mtut.mesh.remesh import remesh
from mtut.reproduce.claims import published_figure
from mtut.reproduce.experiments import Experiment, Row, experiment_of
from mtut.reproduce.fingerprint import Fingerprints
from mtut.reproduce.results import result_path, stored, stored_rows
from mtut.storage import digest, json_bytes, write_bytes
from mtut.training import Run, choose_device, compare, experts_of, gate_weights, score_retrieval, train, train_mixture

# Human Body, trained on a seeded third of its scanned bodies, and scored on its Adobe characters. The scans show a few
# people in many poses, so a random validation split would hold out no new body.
HUMAN_BY_SOURCE = "human-by-source"


def reproduce(name: str, preset: str | None = None, stale: bool = False) -> dict[str, Any]:
    """Train every row with every seed, and write the result. After an interrupt, it goes on where it stopped.

    With `stale`, rows whose stored result is current are kept as they are.
    """
    experiment, preset = experiment_of(name), config.preset(preset)
    fingerprints, before = Fingerprints(preset), stored_rows(name, preset)
    unfinished = config.data_folder() / "unfinished" / f"{name}.{preset}"  # each seed's scores, until all are done
    rows = []
    for row in experiment.rows:
        if stale and row.label in before and fingerprints.is_current(row, before[row.label]):
            rows.append(before[row.label])
            continue
        runs = []
        for seed in row.seeds:
            file = unfinished / f"{_run_folder(row, seed, fingerprints).name}.json"
            if not file.exists():
                write_bytes(file, json_bytes(_train_and_score(experiment, row, seed, fingerprints)))
            runs.append(json.loads(file.read_bytes()))
        accuracies = [run[experiment.metric] for run in runs]
        entry: dict = {"label": row.label, "model": row.model, "published_percent": published_figure(name, row.label)}
        entry |= {"accuracy": statistics.mean(accuracies), "std": statistics.stdev(accuracies) if runs[1:] else None}
        entry |= {"recipe": asdict(row.recipe(preset)), "fingerprint": fingerprints.fingerprint(row)}
        rows.append(entry | {"probe": fingerprints.probe(row), "runs": runs})
    if stale and rows == list(before.values()):
        return stored(name, preset) or {}
    result = {"id": name, "title": experiment.title, "preset": preset, "hardware": hardware(), "rows": rows}
    write_bytes(result_path(name, preset), json_bytes(result))
    shutil.rmtree(unfinished, ignore_errors=True)
    return result


def hardware() -> str:
    device = choose_device()
    unit = torch.cuda.get_device_name(device) if device.type == "cuda" else f"{os.cpu_count()} CPU cores"
    return f"{unit}, {platform.machine()}, {torch.backends.cpu.get_cpu_capability()}, torch {torch.__version__}"


def disturbed(mesh: Mesh, rng: np.random.Generator) -> Mesh:
    """The same shape, rotated, rescaled by up to 100 either way, moved and renumbered."""
    vertices = (mesh.vertices @ random_rotation(rng) + rng.normal(size=3)) * 10 ** rng.uniform(-2, 2)
    return mesh.moved(vertices).renumbered(rng)


def _train_and_score(experiment: Experiment, row: Row, seed: int, fingerprints: Fingerprints) -> dict[str, Any]:
    """One seed's scores. A mixture's experts are trained first, or reused, and are not timed."""
    experts = [_train(expert, _data(expert, seed), seed, fingerprints, reuse=True) for expert in row.experts]
    started, data = time.perf_counter(), _data(row, seed)
    run = _train(row, data, seed, fingerprints, **({"experts": experts} if experts else {}))
    scores = {"seed": seed} | (run.metrics or run.evaluate(data, "validation"))
    scores.pop("by_class")  # which the run's own folder has
    # If the run was resumed, our clock has missed its earlier epochs.
    seconds = max(time.perf_counter() - started, sum(epoch["seconds"] for epoch in run.history))
    scores |= {"epochs": len(run.history), "seconds": round(seconds, 1)}

    split = str(scores["split"])
    if experts:
        choices = gate_weights(run, getattr(data, split)).argmax(axis=1)
        scores["chosen"] = np.bincount(choices, minlength=len(experts)).tolist()
        scores |= {} if run.record.fallback is None else {"fallback": run.record.fallback}
        lambdas = [step["lambda"] for epoch in run.history for step in epoch["steps"]]
        tenths = np.array_split(lambdas, min(10, len(lambdas)))
        scores["lambda_by_tenth"] = [f"{tenth.mean():.2f} {tenth.std():.2f}" for tenth in tenths]  # mean, deviation
        in_detail = experiment.routing and row is experiment.rows[0]
        if experiment.compared or in_detail:
            alone = [_train_further(expert, row, data, seed, fingerprints.preset) for expert in experts]
            scores["comparison"] = compare(run, experts, data, split, alone)
        if in_detail:
            scores["by_class"] = _by_class(run, experts, run.record.only_unseen(getattr(data, split)))
    elif data.segment:
        scores["accuracy_unrefined"] = run.evaluate(data, split, refine=False)["accuracy"]
    for suffix, probabilities in [("", False), ("_probabilities", True)]:
        if "map" + suffix in experiment.also:
            ranked = score_retrieval(run, data, split, probabilities)
            scores |= {name + suffix: ranked[name] for name in ("map", "ndcg")}
    if experiment.disturbed:
        rng = np.random.default_rng(seed)
        scores["disturbed_accuracy"] = _accuracy(run, data, [disturbed(e.mesh, rng) for e in data.test])
        remeshed = [remesh(e.mesh, len(e.mesh.faces), rng) for e in data.test]
        scores["remeshed_accuracy"] = _accuracy(run, data, remeshed)
    return scores


def _by_class(run: Run, experts: list[Run], examples: list[Example]) -> dict[str, str]:
    """For each class, 3 J counts: the meshes sent to each expert, and those that each gets right before and after."""
    y = np.array([run.classes.index(example.label) for example in examples])
    chosen = gate_weights(run, examples).argmax(axis=1) == np.arange(len(experts))[:, None]
    right = [expert.logits(examples).argmax(dim=1).numpy() == y for expert in (*experts, *experts_of(run))]
    counts = np.vstack([chosen, right])
    return {run.classes[label]: " ".join(map(str, counts[:, y == label].sum(axis=1))) for label in np.unique(y)}


def _data(row: Row, seed: int) -> Dataset:
    if (data := _load(row.data, config.data_folder(), 0)).drawn:
        data = _load(row.data, config.data_folder(), seed)
    if row.data == HUMAN_BY_SOURCE:
        adobe = [example for example in data.train if example.path.name.startswith("adobe")]
        others = [example for example in data.train if example not in adobe]
        third = sorted(np.random.default_rng(seed).permutation(len(others))[::3])
        return replace(data, train=[others[i] for i in third], validation=adobe, test=[])
    return replace(data, test=[]).with_validation(row.validation, seed) if row.validation else data


@lru_cache(maxsize=2)  # the rows of an experiment read the same meshes
def _load(name: str, root: Path, seed: int) -> Dataset:
    if name.startswith("partnet-"):
        _, category, level = name.split("-")
        return read_partnet(root, category, int(level))
    if reader := {"3d-future": read_3d_future, "shapenet": read_shapenet}.get(name):
        return reader(root)
    name = "human" if name == HUMAN_BY_SOURCE else name
    return load_dataset(name if name in NAMES else root / name, seed)


def _run_folder(row: Row, seed: int, fingerprints: Fingerprints) -> Path:
    """Where the row's run is kept. The name changes with the code, which a run's record does not describe."""
    version = digest([fingerprints.fingerprint(row), [f"{number:.3g}" for number in fingerprints.probe(row)]])
    return config.data_folder() / "runs" / f"{row.model}-{row.data}-{seed}-{version[:8]}"


def _train(row: Row, data: Dataset, seed: int, fingerprints: Fingerprints, **options: Any) -> Run:
    if row.held_out:
        data = data.with_validation(row.held_out, seed)
    data = replace(data, validation=[])  # they are scored once at the end, and never shown to a gate
    options |= {"preset": fingerprints.preset, "seed": seed, "aligned": row.aligned, "overwrite": True, "curves": False}
    return train(row.model, data, _run_folder(row, seed, fingerprints), **options, **row.changes)


def _train_further(expert: Run, row: Row, data: Dataset, seed: int, preset: str | None) -> Run:
    """The control: the expert alone, trained on the mixture's schedule. That is a mixture with only one expert."""
    control: dict[str, Any] = {"gate": "dense", "imitation": 0, "balance": 0.0, "signal": "training", "curves": False}
    control |= {"safeguard": False, "improvement": False}
    training_only = replace(data, validation=[], test=[])
    return experts_of(train_mixture([expert], training_only, preset=preset, seed=seed, **row.changes | control))[0]


def _accuracy(run: Run, data: Dataset, altered: list[Mesh]) -> float:
    """Accuracy on altered versions of the test meshes."""
    return float(run.task_type.score(run.probabilities(altered), data.test, run.classes)["accuracy"].mean())
