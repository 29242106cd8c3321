"""How MME is trained: gather the experts, pre-train the gate, and then let the agent take the steps."""

import math
import time
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import asdict, replace
from functools import partial
from itertools import compress, pairwise
from pathlib import Path
from typing import cast

import numpy as np
import torch
from torch.optim import Optimizer
from torch_geometric.data import Data

from mtut import MtutError
from mtut.batches import collate
from mtut.datasets import Dataset, Example
from mtut.datasets.dataset import clusters_of, split
from mtut.layers.side_inputs import bare_network
from mtut.mme import Mixture, losses
from mtut.mme.environment import ExpertEnvironment, Prepared, StepData
from mtut.mme.imitation import averaged, imitate
from mtut.model import Model, Task
from mtut.registry import MIXTURE
from mtut.tasks import task_type
from mtut.training import loop
from mtut.training.checkpoint import RunFolder
from mtut.training.devices import choose_device, cpu_threads, is_distributed
from mtut.training.monitor import Monitor
from mtut.training.preprocess import prepare, prepare_labelled
from mtut.training.presets import DEFAULT_EXPERTS
from mtut.training.recipes import MODELS, MixtureRecipe, mixture_recipe, model_class, model_name, recipe_for
from mtut.training.record import ExpertRecord, Record
from mtut.training.run import Folder, Run, load_run

Expert = str | Path | Run | type[Model]
HELD_OUT = 0.2  # for the "held-out" signal: the share of the training meshes that new experts leave to the gate
MIN_HELD_OUT = 0.05  # and the share that saved experts must have left
MAX_AUGMENTED = 300  # for the "augmented" signal: the most meshes that are remeshed for the gate
GATE_COPY = 1000  # and the number of that remeshed copy, which no expert trains on


def train_mme(
    experts: Sequence[Expert] | None, data: Dataset | str | Path, out: Folder, options: loop.Options, changes: dict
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
    recipe = mixture_recipe(preset, data.segment, **changes)

    # 2. Share the training meshes between the experts and the gate, and train the experts that are new.
    experts = DEFAULT_EXPERTS[task_type(data).verb] if experts is None else experts
    saved, rng = _saved_experts(experts, data, options), np.random.default_rng(seed)
    signal, expert_meshes, gate_meshes = _share_meshes(data, list(saved.values()), recipe.signal, seed, rng)
    recipe, expert_data = replace(recipe, signal=signal), replace(data, train=expert_meshes)
    if signal == "held-out":
        expert_data = replace(expert_data, validation=data.validation + gate_meshes)
        recipe = replace(recipe, doubt=changes.get("doubt", 0.0))  # such a gate needs no second opinion
    runs = _train_new_experts(experts, saved, expert_data, folder.path if folder else None, options)

    # 3. Put copies of the experts behind a new gate.
    task = runs[0].model.task
    record = Record.new(MIXTURE, preset, seed, recipe, task, data)
    for expert in runs:
        record.add_seen(expert.record)
    record.split.train = sorted(set(record.split.train))
    record.experts = [ExpertRecord(e.record.model, e.record.recipe, e.record.seed) for e in runs]
    if folder:
        if options.reuse and folder.holds_finished(record):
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

    # 5. Pre-train the gate, train all together, score and save.
    groups = [{"params": part.parameters()} for part in (mixture.members, mixture.gate)]  # each has its own rate
    optimiser = loop.make_optimiser(groups, recipe)
    if folder:
        folder.resume(run, optimiser)
    with cpu_threads(recipe.threads):
        if not run.history:
            examples = [expert_meshes[i] for i in rng.permutation(len(expert_meshes))[: recipe.imitation_meshes]]
            mixture.gate.load_state_dict(pretrain_gate(runs, examples, recipe, seed, device).state_dict())
        fit_mixture(run, optimiser, versions, for_gate, held_out, folder, options.curves)
    return loop.finish(run, data, folder, with_copies=len(versions) > 1)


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
        return StepData(meshes, gate_meshes, (rate, rate * recipe.gate_rate / recipe.rate), int(rng.integers(2**63)))

    past_steps = [step for epoch in run.history for step in epoch["steps"]]
    joint = partial(losses.joint, divergence=recipe.divergence, cap=recipe.cap)
    environment = ExpertEnvironment(mixture, optimiser, step_data, recipe.reward, joint, recipe.clip, past_steps)
    take_step = step_function(recipe.balance, environment, epochs * batches, seed)
    for _ in past_steps:  # when resuming, replay them to bring the agent back to its state
        take_step()

    monitor = Monitor(run.history, epochs, batches, curves)
    with monitor.bar:
        while len(run.history) < epochs:
            started = time.perf_counter()
            for _ in range(batches):
                take_step()
                if not math.isfinite(environment.log[-1]["loss"]):
                    break  # `end_epoch` reports it
                monitor.bar.update()
            steps = environment.log[-batches:]
            mean_loss, accuracy = np.mean([(step["loss"], step["training_reward"]) for step in steps], axis=0).tolist()
            scores = {"loss": mean_loss, "accuracy": accuracy, "seconds": time.perf_counter() - started, "steps": steps}
            loop.end_epoch(run, scores, held_out, optimiser, folder)
            monitor.epoch_done()
    mixture.eval()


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
            raise MtutError(
                f"the held-out signal needs {MIN_HELD_OUT:.0%} of the training meshes that no expert has seen: "
                "train the experts with one --validation share and seed, and the mixture with none"
            )
    if signal != "augmented":
        return "training", data.train, []
    if data.fragile:
        raise MtutError(f"{data.name}: remeshing would erase its classes, so choose another signal than augmented")
    return signal, data.train, [data.train[i] for i in rng.permutation(len(data.train))[:MAX_AUGMENTED]]


def _saved_experts(experts: Sequence[Expert], data: Dataset, options: loop.Options) -> dict[int, Run]:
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


def _train_new_experts(
    experts: Sequence[Expert], saved: dict[int, Run], data: Dataset, folder: Path | None, options: loop.Options
) -> list[Run]:
    """All the experts as runs. A model that is listed again gets the next seed."""
    runs, changes, options = dict(saved), {}, replace(options, validation=0.0, reuse=True)
    for position, expert in enumerate(experts):
        if position in saved:
            continue
        if runs:  # all the experts must see the same working meshes
            task = next(iter(runs.values())).model.task
            options, changes = (
                replace(options, aligned=task.aligned, keep_size=task.keep_size, task=task),
                {"faces": task.faces},
            )
        network = model_class(cast(str | type[Model], expert))
        out = folder / "experts" / f"{position + 1}-{model_name(network)}" if folder else None
        repeats = sum(type(bare_network(runs[other].model)) is network for other in runs.keys() - saved.keys())
        seed = (options.seed + repeats) % 2**32
        runs[position] = loop.train_network(network, data, out, replace(options, seed=seed), changes)
    _check_same_task(runs)
    return [runs[position] for position in range(len(experts))]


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
    for option, wanted in [
        ("aligned", options.aligned),
        ("keep_size", options.keep_size or None),
        ("handed", options.handed),
    ]:
        if wanted not in (None, getattr(run.model.task, option)):
            raise MtutError(f"{name}: it was trained with {option}={not wanted}, and the mixture must be too")
    # A test mesh that is also in the training set is left out of every score anyway.
    cluster = clusters_of(data.test + data.train)
    test = list(compress(data.test, ~np.isin(cluster[: len(data.test)], cluster[len(data.test) :])))
    if leaked := int((~run.record.unseen([example for example in test if not example.predicted])).sum()):
        hint = f"for its own split, use --data {run.record.data} --seed {run.record.seed}"
        raise MtutError(f"{name}: it was trained on {leaked} of the test meshes of {data.name}; {hint}")


def _check_same_task(runs: dict[int, Run]) -> None:
    for a, b in pairwise(sorted(runs)):
        first, second = asdict(runs[a].model.task), asdict(runs[b].model.task)
        for key in first:
            if first[key] != second[key] and key not in ("all_outwards", "keep_debris"):
                raise MtutError(f"experts {a + 1} and {b + 1} cannot be mixed: {key} is {first[key]} and {second[key]}")
