"""A mixture beside what it has to beat: its experts, their vote and their average, and the oracle."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from mtut import MtutError
from mtut.batches import collate
from mtut.datasets import Dataset, Example
from mtut.datasets.parts import PartsExample
from mtut.mme import Mixture
from mtut.retrieval import retrieval_each
from mtut.training.device import cpu_threads
from mtut.training.inputs import Source, prepare
from mtut.training.metrics import part_scores
from mtut.training.runs import Run

CHOICE = "the gate's choice"
Scores = dict[str, np.ndarray]  # for each metric, a value for each mesh


def _mixture_of(run: Run) -> Mixture:
    if not isinstance(run.model, Mixture):
        raise MtutError(f"{run} is not a mixture")
    return run.model.eval()


def experts_of(run: Run) -> list[Run]:
    """A mixture's experts as they are now, each as a run of its own."""
    each = zip(_mixture_of(run).experts, run.record["experts"], strict=True)
    shared: dict[str, Any] = {key: value for key, value in run.record.items() if key != "experts"} | {"history": []}
    return [Run(model, shared | record, familiar=run.familiar) for model, record in each]


@torch.no_grad()
def gate_weights(run: Run, sources: Sequence[Source]) -> np.ndarray:
    """s (meshes, J). The expert of the highest weight is the chosen one."""
    mixture = _mixture_of(run)
    with cpu_threads(run.record["recipe"]["threads"]):
        return torch.cat([mixture.weights(collate(mixture, [d])).cpu() for d in prepare(mixture, sources)]).numpy()


def compare(
    run: Run, before: Sequence[Run], data: Dataset | str | Path, split: str = "test", alone: Sequence[Run] = ()
) -> dict[str, dict[str, Any]]:
    """For each method, each metric's {"score", "gain", "error"} on the meshes that the mixture never trained on.

    The gain is the mixture's score less the method's, and the error is the standard error of that paired difference.
    The oracle takes, for each mesh, the expert that does best on it. "The gate's choice" is the paper's chooser: the
    mixture with no second opinion.

    Args:
        before: The experts as the mixture got them.
        alone: The same experts, trained on alone for as many updates as the mixture.
    """
    data, examples, unseen = run.held_out(data, split)
    if data.segment and data.classes != run.classes:
        raise MtutError(f"{data.name}: its parts are not the mixture's")
    examples = [example for example, new in zip(examples, unseen, strict=True) if new]
    results: dict[str, Scores] = {}
    names = [f"{at + 1}: {expert['model']}" for at, expert in enumerate(run.record["experts"])]

    for runs in filter(None, (before, alone)):
        if [(r.record["model"], r.classes) for r in runs] != [(e["model"], run.classes) for e in run.record["experts"]]:
            raise MtutError(f"the runs to compare must be the mixture's experts, in order: {', '.join(names)}")
        if {e.mesh.digest for e in examples} & {digest for r in runs for digest in r.record["split"]["train"]}:
            raise MtutError(f"a run to compare was trained on {split} meshes of {data.name}")

    def score(probabilities: Sequence[np.ndarray]) -> Scores:
        return _scores(probabilities, examples, run.classes)

    for suffix, runs in [("", before), (", trained on alone", alone), (", in the mixture", experts_of(run))]:
        each = [_probabilities(expert, examples) for expert in runs]
        results |= (singly := {name + suffix: score(p) for name, p in zip(names, each, strict=False)})
        if runs and runs is not alone:
            by_mesh = [np.stack(rows) for rows in zip(*each, strict=True)]  # (J, rows, C) for each mesh
            votes = [np.eye(v.shape[2])[v.argmax(axis=2)].sum(axis=0) + v.mean(axis=0) / 2 for v in by_mesh]
            results["hard vote" + suffix] = score(votes)  # the average breaks its ties
            results["soft average" + suffix] = score([v.mean(axis=0) for v in by_mesh])
            best = np.argmax([scores["accuracy"] for scores in singly.values()], axis=0)
            results["oracle" + suffix] = score([v[j] for v, j in zip(by_mesh, best, strict=True)])
    if _mixture_of(run).doubt:
        chosen = gate_weights(run, examples).argmax(axis=1)
        results[CHOICE] = score([v[j] for v, j in zip(by_mesh, chosen, strict=True)])
    results["mixture"] = ours = score(_probabilities(run, examples))
    return {name: {metric: _paired(ours[metric], x) for metric, x in row.items()} for name, row in results.items()}


def _paired(mixture: np.ndarray, other: np.ndarray) -> dict[str, float]:
    gains = mixture - other
    error = gains.std(ddof=1) / len(gains) ** 0.5 if len(gains) > 1 else np.nan
    return {"score": float(other.mean()), "gain": float(gains.mean()), "error": float(error)}


def _probabilities(run: Run, examples: Sequence[Example]) -> list[np.ndarray]:
    prepared = prepare(run.model, examples)
    each = zip(run.infer_each(prepared), prepared, strict=True)
    return [(x[data.working_face] if run.model.task.segment else x).softmax(dim=1).numpy() for x, data in each]


def _scores(probabilities: Sequence[np.ndarray], examples: Sequence[Example], classes: list[str]) -> Scores:
    each = zip(probabilities, examples, strict=True)
    if rows := [part_scores(p, e.truth) for p, e in each if isinstance(e, PartsExample)]:
        scores = {name: np.array([row[name] for row in rows]) for name in rows[0] if all(name in row for row in rows)}
        return {"accuracy": scores["by_area"]} | scores
    v, labels = np.concatenate(probabilities), [example.label for example in examples]
    scores = {"accuracy": (np.array(classes)[v.argmax(axis=1)] == labels).astype(float)}
    if len(set(labels)) < len(labels):
        scores["map"], scores["ndcg"] = retrieval_each(v, labels, [example.subclass for example in examples]).T
    return scores
