"""Inspect a mixture, and compare it with its experts, their vote, their average and the oracle."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from mtut import MtutError
from mtut.batches import collate
from mtut.datasets import DataSource, Example
from mtut.mme import Mixture
from mtut.tasks import Scores
from mtut.training.devices import cpu_threads
from mtut.training.preprocess import Source, prepare
from mtut.training.run import Run

CHOICE = "the gate's choice"


def experts_of(run: Run) -> list[Run]:
    """A mixture's experts as they are now, each as a run of its own."""
    runs = []
    for model, expert in zip(_mixture_of(run).experts, run.record.experts or (), strict=True):
        record = replace(run.record, model=expert.model, recipe=expert.recipe, seed=expert.seed)
        runs.append(Run(model, replace(record, experts=None, fallback=None, history=[]), novelty=run.novelty))
    return runs


@torch.no_grad()
def gate_weights(run: Run, sources: Sequence[Source]) -> np.ndarray:
    """s (meshes, J). The expert with the highest weight is the chosen one."""
    mixture = _mixture_of(run)
    with cpu_threads(run.record.recipe.threads):
        return torch.cat([mixture.weights(collate(mixture, [d])).cpu() for d in prepare(mixture, sources)]).numpy()


def compare(
    run: Run, before: Sequence[Run], data: DataSource, split: str = "test", alone: Sequence[Run] = ()
) -> dict[str, dict[str, Any]]:
    """For each method, each metric's {"score", "gain", "error"} on the meshes that the mixture never trained on.

    The gain is the mixture's score minus the method's, and the error is the standard error of that paired difference.
    The oracle takes, for each mesh, the expert that does best on it. "The gate's choice" is the paper's chooser: the
    mixture with no second opinion.

    Args:
        before: The experts as they were before the mixing.
        alone: The same experts, each trained further by itself for as many updates as the mixture.
    """
    data, examples, unseen = run.held_out(data, split)
    examples = [example for example, is_unseen in zip(examples, unseen, strict=True) if is_unseen]
    if data.segment and data.classes != run.classes:
        raise MtutError(f"{data.name}: its parts are not the mixture's")
    experts = experts_of(run)
    names = [f"{number}: {expert.record.model}" for number, expert in enumerate(experts, 1)]
    for runs in (before, alone):
        if runs and [(r.record.model, r.classes) for r in runs] != [(e.record.model, e.classes) for e in experts]:
            raise MtutError(f"the runs to compare must be the mixture's experts, in order: {', '.join(names)}")
        if not all(r.record.unseen(examples).all() for r in runs):
            raise MtutError(f"a run to compare was trained on {split} meshes of {data.name}")

    def score(probabilities: Sequence[np.ndarray]) -> Scores:
        scores = run.task_type.score(probabilities, examples, run.classes)
        return scores | run.task_type.score_retrieval(probabilities, examples)

    results: dict[str, Scores] = {}
    for suffix, runs in [("", before), (", trained on alone", alone), (", in the mixture", experts)]:
        if not runs:
            continue
        by_expert = [expert.probabilities(examples) for expert in runs]
        by_mesh = [np.stack(rows) for rows in zip(*by_expert, strict=True)]  # V (J, rows, C) for each mesh
        scores = [score(probabilities) for probabilities in by_expert]
        results |= {name + suffix: own for name, own in zip(names, scores, strict=True)}
        if runs is not alone:
            best = np.argmax([own["accuracy"] for own in scores], axis=0)
            results["hard vote" + suffix] = score([_hard_vote(v) for v in by_mesh])
            results["soft average" + suffix] = score([v.mean(axis=0) for v in by_mesh])
            results["oracle" + suffix] = score([v[j] for v, j in zip(by_mesh, best, strict=True)])
        if runs is experts and _mixture_of(run).doubt:
            chosen = gate_weights(run, examples).argmax(axis=1)
            results[CHOICE] = score([v[j] for v, j in zip(by_mesh, chosen, strict=True)])
    results["mixture"] = ours = score(run.probabilities(examples))
    return {name: {metric: _paired(ours[metric], x) for metric, x in row.items()} for name, row in results.items()}


def better_expert(run: Run, experts: Sequence[Run], examples: Sequence[Example]) -> int | None:
    """The position of the best of the `experts`, if it beats the mixture by over a standard error on the examples."""
    answers = (each.probabilities(examples) for each in (run, *experts))
    ours, *theirs = (run.task_type.score(answer, examples, run.classes)["accuracy"] for answer in answers)
    best = int(np.argmax(np.mean(theirs, axis=1)))
    difference = _paired(ours, theirs[best])
    return best if difference["gain"] + difference["error"] < -1e-9 else None


def _mixture_of(run: Run) -> Mixture:
    if not isinstance(run.model, Mixture):
        raise MtutError(f"{run} is not a mixture")
    return run.model.eval()


def _hard_vote(v: np.ndarray) -> np.ndarray:
    """(rows, C) the votes for each class, from probabilities `v` (J, rows, C). Half of their mean breaks ties."""
    return np.eye(v.shape[2])[v.argmax(axis=2)].sum(axis=0) + v.mean(axis=0) / 2


def _paired(mixture: np.ndarray, other: np.ndarray) -> dict[str, float]:
    gains = mixture - other
    error = gains.std(ddof=1) / len(gains) ** 0.5 if len(gains) > 1 else np.nan
    return {"score": float(other.mean()), "gain": float(gains.mean()), "error": float(error)}
