"""How MME is trained: gather the experts, pre-train the gate, and then let the agent take the steps."""

import math
import time
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import cast

import numpy as np
import torch
from torch.optim import Optimizer
from torch_geometric.data import Data

from mtut import MtutError, option
from mtut.batches import collate
from mtut.datasets import Dataset, DataSource, Example, split
from mtut.layers.side_inputs import bare_network
from mtut.mme import Mixture, losses
from mtut.mme.environment import ExpertEnvironment, Prepared, StepData
from mtut.mme.imitation import averaged, imitate
from mtut.model import Model, Task
from mtut.progress import note
from mtut.registry import DEFAULT_EXPERTS, MIXTURE
from mtut.tasks import task_type
from mtut.training import loop
from mtut.training.checkpoint import RunFolder, delete_run
from mtut.training.comparison import better_expert
from mtut.training.devices import choose_device, cpu_threads, is_distributed
from mtut.training.experts import EXPERTS, Expert, put_in_place, saved_experts, train_new_experts
from mtut.training.monitor import Monitor
from mtut.training.preprocess import prepare, prepare_labelled
from mtut.training.recipes import MixtureRecipe, mixture_recipe
from mtut.training.record import ExpertRecord, Record
from mtut.training.run import Folder, Run, load_run

HELD_OUT = 0.2  # for the "held-out" signal: the share of the training meshes that new experts leave to the gate
MIN_HELD_OUT = 0.05  # and the share that saved experts must have left
MAX_AUGMENTED = 300  # for the "augmented" signal: the most meshes that are remeshed for the gate
TRIAL = "unfinished-trial"
ENTROPY_SHARE = 0.85  # of the steps, after which the gate's entropy has no weight
GATE_COPY = 1000  # and the number of that remeshed copy, which no expert trains on


def train_mme(
    experts: Sequence[Expert] | None, data: DataSource, out: Folder, options: loop.Options, changes: dict
) -> Run:
    """Train a mixture, with these `changes` to its preset's recipe. `train_mixture` describes the `experts`."""
    # 1. Check the options, so that a mistake in them does not wait for a download, or for the experts.
    if is_distributed():
        raise MtutError("a mixture trains on one device: use torchrun for its experts, and then mix the saved runs")
    preset, seed, device = options.preset, options.seed, choose_device(options.device)
    segment = changes.get("reward") == "edge"  # the data is not loaded yet, but only segmentation has this reward
    mixture_recipe(preset, segment, **changes).build_gate(Task(classes=2), outputs=2)
    folder = None if out is None else RunFolder(out, options.overwrite, options.reuse)
    data = loop.training_data(data, options, folder)
    if folder and (released := folder.format_1_run()) and released.model == MIXTURE:
        changes = released.recipe.as_changes() | changes
    recipe = mixture_recipe(preset, data.segment, **changes)

    # 2. Share the training meshes between the experts and the gate, and train the experts that are new.
    experts = DEFAULT_EXPERTS[task_type(data).verb] if experts is None else experts
    saved, rng = saved_experts(experts, data, options), np.random.default_rng(seed)
    signal, expert_meshes, gate_meshes = _share_meshes(data, list(saved.values()), recipe.signal, seed, rng)
    recipe, expert_data = replace(recipe, signal=signal), replace(data, train=expert_meshes)
    if signal == "held-out":
        expert_data = replace(expert_data, validation=data.validation + gate_meshes)
        recipe = replace(recipe, doubt=changes.get("doubt", 0.0))  # such a gate needs no second opinion
    runs = train_new_experts(experts, saved, expert_data, folder.path if folder else None, options)

    # 3. Put copies of the experts behind a new gate.
    task = runs[0].model.task
    recipe = replace(recipe, views=changes.get("views", max(expert.record.recipe.views for expert in runs)))
    record = Record.new(MIXTURE, preset, seed, recipe, task, data)
    for expert in runs:
        record.add_seen(expert.record)
    record.split.train = sorted(set(record.split.train))
    record.experts = [ExpertRecord(e.record.model, e.record.recipe, e.record.seed) for e in runs]
    if folder:
        if options.reuse and folder.holds_finished(record):
            if options.overwrite:
                put_in_place(folder.path, runs)
            return load_run(folder.path, [type(bare_network(expert.model)) for expert in runs], options.device)
        folder.create()
    torch.manual_seed(seed)
    votes = [expert.record.recipe.votes for expert in runs]
    mixture = recipe.build_mixture(task, [deepcopy(expert.model) for expert in runs], votes).to(device)
    run = Run(mixture, record)

    # 4. Prepare every mesh for the gate and for each expert.
    copies = min(loop.copies_for(data, expert.record.recipe.copies) for expert in runs)
    versions = [_prepare_for_all(mixture, expert_meshes, data.classes, copy) for copy in range(1 + copies)]
    for_gate = _prepare_for_all(mixture, gate_meshes, data.classes, GATE_COPY if signal == "augmented" else 0)
    held_out = prepare_labelled(mixture, record.only_unseen(data.validation), data.classes)

    # 5. Pre-train the gate, and train all together.
    groups = [{"params": part.parameters()} for part in (mixture.members, mixture.gate)]  # each has its own rate
    optimiser = loop.make_optimiser(groups, recipe)
    if folder:
        folder.resume(run, optimiser)
    with cpu_threads(recipe.threads):
        if not run.history:
            examples = [expert_meshes[i] for i in rng.permutation(len(expert_meshes))[: recipe.imitation_meshes]]
            mixture.gate.load_state_dict(pretrain_gate(runs, examples, recipe, seed, device).state_dict())
        fit_mixture(run, optimiser, versions, for_gate, held_out, folder, options.curves)

    # 6. Check that mixing did no harm, score and save.
    if recipe.safeguard:
        unseen = record.only_unseen(data.validation) + (gate_meshes if signal == "held-out" else [])
        if len(unseen) >= MIN_HELD_OUT * len(data.train):
            record.fallback = better_expert(run, runs, unseen)
        else:
            record.fallback = _better_expert_in_a_trial(run, runs, data, folder, options)
    if (j := record.fallback) is not None:
        note(f"mixing did worse than expert {j + 1} ({runs[j].record.model}) on unseen meshes, so it answers alone")
        mixture.fall_back_on(j)
        mixture.experts[j].load_state_dict(runs[j].model.state_dict())
    loop.finish(run, data, folder, with_copies=len(versions) > 1)
    if folder and options.overwrite:
        put_in_place(folder.path, runs)
    return run


def pretrain_gate(
    experts: Sequence[Run], examples: Sequence[Example], recipe: MixtureRecipe, seed: int, device: torch.device
) -> Model:
    """Train one gate to imitate each expert, all from the same initial weights, and average the gates."""
    task = experts[0].model.task
    initial = recipe.build_gate(task, task.classes).to(device)
    prepared = prepare(Mixture(task, initial, [], []), examples)  # on the experts' working meshes
    initial.calibrate(collate(initial, prepared[: loop.CALIBRATION_MESHES], np.random.default_rng(seed)))
    gates = []
    if recipe.imitation:
        for expert in experts:
            logits = expert.infer_working(prepare(expert.model, examples), refine=False, voting=False)
            teacher = [rows.softmax(dim=1) for rows in logits]
            gates.append(imitate(initial, prepared, teacher, recipe.imitation, recipe.imitation_rate, seed))
    return averaged(gates or [initial], partial(recipe.build_gate, task), len(experts))


def fit_mixture(
    run: Run,
    optimiser: Optimizer,
    versions: list[list[Prepared]],
    for_gate: list[Prepared],
    held_out: list[Data],
    folder: RunFolder | None,
    curves: bool,
) -> None:
    """The counterpart of `loop.fit`. The update itself is a step of the `ExpertEnvironment`."""
    from mtut.mme.agent import step_function  # slow to import, and only training needs it

    mixture, recipe, seed = cast(Mixture, run.model), cast(MixtureRecipe, run.record.recipe), run.record.seed
    batches, epochs = recipe.length(len(versions[0]))

    def step_data(step: int) -> StepData:
        """Depends on the step's number alone, so a resumed run draws what an unbroken one would."""
        epoch, batch = divmod(step, batches)
        order = np.random.default_rng([seed, epoch + 1]).permutation(len(versions[0]))
        rng = np.random.default_rng([seed, 0, step + 1])
        gate_meshes = [for_gate[i] for i in rng.permutation(len(for_gate))[: recipe.batch_size]]
        meshes = loop.draw_versions(versions, np.array_split(order, batches)[batch], rng)
        rate = recipe.rate_at(step, batches, epochs)
        rates = rate, rate * recipe.gate_rate / recipe.rate
        entropy = recipe.entropy * max(0, 1 - step / (ENTROPY_SHARE * epochs * batches))
        return StepData(meshes, gate_meshes, rates, int(rng.integers(2**63)), entropy)

    past_steps = [step for epoch in run.history for step in epoch["steps"]]
    joint = partial(losses.joint, divergence=recipe.divergence, cap=recipe.cap)
    environment = ExpertEnvironment(
        mixture, optimiser, step_data, recipe.reward, joint, recipe.clip, past_steps, recipe.improvement
    )
    take_step = step_function(recipe.balance, environment, epochs * batches, seed, recipe.improvement)
    for _ in past_steps:  # when resuming, replay them to bring the agent back to its state
        take_step()

    monitor = Monitor(run, epochs, batches, curves)
    with monitor.bar:
        while len(run.history) < epochs:
            started = time.perf_counter()
            for _ in range(batches):
                take_step()
                if not math.isfinite(environment.log[-1]["loss"]):
                    break  # `end_epoch` reports it
                monitor.step_done()
            steps = environment.log[-batches:]
            mean_loss, accuracy = np.mean([(step["loss"], step["training_reward"]) for step in steps], axis=0).tolist()
            scores = {"loss": mean_loss, "accuracy": accuracy, "seconds": time.perf_counter() - started, "steps": steps}
            loop.end_epoch(run, scores, held_out, optimiser, folder)
            monitor.epoch_done()
    mixture.eval()


def _better_expert_in_a_trial(
    run: Run, experts: Sequence[Run], data: Dataset, folder: RunFolder | None, options: loop.Options
) -> int | None:
    """`better_expert` where every mesh has been trained on, so that none can show which expert merely memorises.

    The experts and the mixture are trained again without a share of the meshes, and are compared on that share.
    """
    note(f"checking the mixture against its experts by training all again; {option('validation', 0.2)} saves this")
    trial, stand_ins = replace(data, validation=[], test=[]).with_validation(HELD_OUT, options.seed), []
    options = replace(options, validation=0.0, reuse=True, overwrite=True, curves=False)
    training = replace(trial, validation=[])
    for number, expert in enumerate(experts, 1):
        out = folder.path / TRIAL / EXPERTS / str(number) if folder else None
        own = replace(options, task=expert.model.task, seed=expert.record.seed)
        network, recipe = type(bare_network(expert.model)), expert.record.recipe.as_changes()
        stand_ins.append(loop.train_network(network, training, out, own, recipe))
    changes = run.record.recipe.as_changes() | {"safeguard": False}
    mixture = train_mme(stand_ins, training, None, options, changes)
    if folder:
        delete_run(folder.path / TRIAL)
    return better_expert(mixture, stand_ins, trial.validation or data.train)


def _prepare_for_all(mixture: Mixture, examples: list[Example], classes: list[str], copy: int) -> list[Prepared]:
    by_model = [prepare_labelled(model, examples, classes, copy) for model in (mixture, *mixture.experts)]
    return list(zip(*by_model, strict=True))


def _share_meshes(
    data: Dataset, saved: list[Run], signal: str | None, seed: int, rng: np.random.Generator
) -> tuple[str, list[Example], list[Example]]:
    """The signal to use, the experts' training meshes, and the gate's, if it gets meshes of its own."""
    # Experts memorise their training groups, so where there are groups, train the gate on held-out ones.
    if signal == "held-out" or (signal is None and any(example.group for example in data.train)):
        if saved:
            unseen = np.all([run.record.unseen(data.train) for run in saved], axis=0)
            for_experts, for_gate = list(compress(data.train, ~unseen)), list(compress(data.train, unseen))
        else:
            for_experts, for_gate = split(data.train, HELD_OUT, seed)
        if for_experts and len(for_gate) >= MIN_HELD_OUT * len(data.train):
            return "held-out", for_experts, for_gate
        if signal:
            need = f"the held-out signal needs {MIN_HELD_OUT:.0%} of the training meshes that no expert has seen"
            raise MtutError(f"{need}: train the experts alone with {option('validation', 0.2)}, and all with one seed")
    if signal != "augmented":
        return "training", data.train, []
    if data.fragile:
        raise MtutError(f"{data.name}: remeshing would erase its classes, so choose another signal than augmented")
    return signal, data.train, [data.train[i] for i in rng.permutation(len(data.train))[:MAX_AUGMENTED]]
