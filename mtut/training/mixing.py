"""Train a mixture: gather its experts, pre-train its gate, and let the agent drive the updates."""

import math
import time
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from mtut import MtutError
from mtut.batches import collate
from mtut.datasets import Dataset, Example
from mtut.datasets.dataset import split
from mtut.mme import Mixture
from mtut.mme.environment import ExpertEnvironment, Lesson, Prepared
from mtut.mme.imitation import averaged, imitate
from mtut.mme.losses import joint
from mtut.model import Model, Task
from mtut.training.checkpoint import resume
from mtut.training.curves import Monitor
from mtut.training.device import choose_device, cpu_threads
from mtut.training.distributed import place_in_team
from mtut.training.inputs import labelled, prepare
from mtut.training.members import Expert, all_experts, saved_experts
from mtut.training.mixtures import MixtureRecipe, assemble, build_gate, mixture_recipe
from mtut.training.presets import BEST_THREE
from mtut.training.runs import Run
from mtut.training.stages import (
    CALIBRATION_MESHES,
    begin,
    copies_for,
    draw,
    end_epoch,
    finish,
    new_record,
    optimiser_for,
)

HELD_OUT, LEAST_HELD_OUT = 0.2, 0.05  # what new experts leave for the gate, and what saved ones must have left
MOST_AUGMENTED, NEW_COPY = 300, 1000  # at most so many meshes get this remeshed copy, which no expert trains on


def train_mixture(
    experts: Sequence[Expert] | None,
    data: Dataset | str | Path,
    out: str | Path | None = None,
    *,
    preset: str | None = None,
    seed: int = 0,
    aligned: bool | None = None,
    validation: float = 0.0,
    overwrite: bool = False,
    device: str | None = None,
    curves: bool = True,
    **changes: Any,
) -> Run:
    """Train MME, and score it on the test split. The other arguments are those of `train`.

    Args:
        experts: Saved or open runs, which are copied and left as they are; or names or classes of models, which are
            trained first, into `out/experts/`. None means our best three for the task.
        changes: Fields of `MixtureRecipe` or arguments of the gate, such as `balance=0.1, width=64`.
    """
    if place_in_team()[1] > 1:
        raise MtutError("a mixture trains on one device: use torchrun for its experts, and then mix the saved runs")
    mixture_recipe(preset, changes.get("reward") == "edge", **changes)  # a mistyped option should not wait
    data, folder = begin(data, out, seed, validation, overwrite)
    recipe, place = mixture_recipe(preset, data.segment, **changes), choose_device(device)
    build_gate(Task(2), asdict(recipe), 2)  # nor should a gate that cannot be built
    experts = BEST_THREE[data.segment] if experts is None else experts
    options = {"preset": preset, "aligned": aligned, "overwrite": overwrite, "device": device, "curves": curves}
    saved, rng = saved_experts(experts, data, options), np.random.default_rng(seed)
    signal, meshes, probe = _divide(data, list(saved.values()), recipe.signal, seed, rng)
    theirs = replace(data, train=meshes, validation=data.validation + (probe if signal == "held-out" else []))
    runs, recipe = all_experts(experts, saved, theirs, folder, seed, options), replace(recipe, signal=signal)
    if signal == "held-out" and "doubt" not in changes:  # such a gate has seen who is right, so its choice stands
        recipe = replace(recipe, doubt=0.0)

    task, trained_on = runs[0].model.task, {digest for run in runs for digest in run.record["split"]["train"]}
    record = new_record("mme", preset, seed, recipe, task, data)
    record["split"]["train"] = sorted(trained_on | {example.mesh.digest for example in meshes + probe})
    record["experts"] = [{key: run.record[key] for key in ("model", "recipe", "seed")} for run in runs]
    torch.manual_seed(seed)
    build = partial(build_gate, task, record["recipe"])
    mixture = assemble(record, build(len(runs)), [deepcopy(run.model) for run in runs]).to(place)
    run, seen = Run(mixture, record), set(record["split"]["train"])

    copies = min(copies_for(data, expert.record["recipe"]["copies"]) for expert in runs)
    versions = [_prepared(mixture, meshes, data.classes, copy) for copy in range(1 + copies)]
    probes = _prepared(mixture, probe, data.classes, NEW_COPY if recipe.signal == "augmented" else 0)
    held_out = labelled(mixture, [e for e in data.validation if e.mesh.digest not in seen], data.classes)
    groups = [{"params": part.parameters()} for part in (mixture.members, mixture.gate)]
    optimiser = optimiser_for(groups, recipe)
    if folder:
        resume(folder, run, optimiser, overwrite)
    with cpu_threads(recipe.threads):
        if not run.history:
            taught = [meshes[i] for i in rng.permutation(len(meshes))[: recipe.imitation_meshes]]
            mixture.gate.load_state_dict(pretrained_gate(build, runs, taught, recipe, seed, place).state_dict())
        _fit(run, recipe, optimiser, versions, probes, held_out, folder, curves)
    return finish(run, data, folder)


def pretrained_gate(
    build: Callable[[int], Model],
    experts: Sequence[Run],
    examples: Sequence[Example],
    recipe: MixtureRecipe,
    seed: int,
    place: torch.device,
) -> Model:
    """One gate imitates each expert, all from the same start, and their weights are averaged."""
    start = build(len(experts[0].classes)).to(place)
    prepared = prepare(Mixture(experts[0].model.task, start, [], []), examples)
    start.calibrate(collate(start, prepared[:CALIBRATION_MESHES], np.random.default_rng(seed)))
    gates = []
    for expert in experts if recipe.imitation else ():
        logits = expert.infer_each(prepare(expert.model, examples), refine=False, voting=False)
        teacher = [rows.softmax(dim=1) for rows in logits]
        gates.append(imitate(start, prepared, teacher, recipe.imitation, recipe.imitation_rate, seed))
    return averaged(gates or [start], build, len(experts))


def _fit(
    run: Run,
    recipe: MixtureRecipe,
    optimiser: torch.optim.Optimizer,
    versions: list[list[Prepared]],
    probes: list[Prepared],
    held_out: list[Any],
    folder: Path | None,
    curves: bool,
) -> None:
    from mtut.mme.agent import driver  # slow to import, and only training needs it

    seed, count = run.record["seed"], len(versions[0])
    batches, epochs = recipe.length(count)

    def lesson(t: int) -> Lesson:
        order = np.random.default_rng([seed, t // batches + 1]).permutation(count)
        rng, chosen = np.random.default_rng([seed, 0, t + 1]), np.array_split(order, batches)[t % batches]
        probe = [probes[i] for i in rng.permutation(len(probes))[: recipe.batch_size]]
        rate = recipe.rate_at(t, batches, epochs)
        rates = rate, rate * recipe.gate_rate / recipe.rate
        return Lesson(draw(versions, chosen, rng), probe, rates, int(rng.integers(2**63)))

    log = [step for epoch in run.history for step in epoch["steps"]]
    assert isinstance(run.model, Mixture)
    loss_of = partial(joint, divergence=recipe.divergence, cap=recipe.cap)
    environment = ExpertEnvironment(run.model, optimiser, lesson, recipe.reward, loss_of, recipe.clip, log)
    advance = driver(recipe.balance, environment, epochs * batches, seed)
    for _ in log:  # a resumed run's agent lives through its past again
        advance()
    monitor = Monitor(run.history, epochs, batches, curves)
    with monitor.bar:
        while len(run.history) < epochs:
            started = time.perf_counter()
            for _ in range(batches):
                advance()
                if not math.isfinite(environment.log[-1]["loss"]):
                    break  # before the agent is shown it; `end_epoch` reports it
                monitor.bar.update()
            steps = environment.log[-batches:]
            mean_loss, accuracy = np.mean([(step["loss"], step["training_reward"]) for step in steps], axis=0).tolist()
            scores = {"loss": mean_loss, "accuracy": accuracy, "seconds": time.perf_counter() - started, "steps": steps}
            end_epoch(run, scores, held_out, optimiser, folder)
            monitor.epoch_done()
    run.model.eval()


def _prepared(mixture: Mixture, examples: list[Example], classes: list[str], copy: int) -> list[Prepared]:
    return list(zip(*(labelled(model, examples, classes, copy) for model in (mixture, *mixture.experts)), strict=True))


def _divide(
    data: Dataset, saved: list[Run], signal: str | None, seed: int, rng: np.random.Generator
) -> tuple[str, list[Example], list[Example]]:
    """The signal; the training meshes for the experts; and those for the gate, if it has its own."""
    # An expert can know its own groups by heart, so that only other groups show how good it is.
    if signal == "held-out" or (signal is None and any(example.group for example in data.train)):
        seen = {digest for run in saved for digest in run.record["split"]["train"]}
        meshes, probe = ([e for e in data.train if (e.mesh.digest in seen) == wanted] for wanted in (True, False))
        meshes, probe = (meshes, probe) if saved else split(data.train, HELD_OUT, seed)
        if meshes and len(probe) >= LEAST_HELD_OUT * len(data.train):
            return "held-out", meshes, probe
        if signal:
            raise MtutError(
                f"the held-out signal needs {LEAST_HELD_OUT:.0%} of the training meshes that no expert has seen: "
                "train the experts with one --validation share and seed, and the mixture with none"
            )
    if signal != "augmented":
        return "training", data.train, []
    if data.fragile:
        raise MtutError(f"{data.name}: remeshing would erase its classes, so choose another signal than augmented")
    return signal, data.train, [data.train[i] for i in rng.permutation(len(data.train))[:MOST_AUGMENTED]]
