"""How one network is trained, from top to bottom: `train_network` sets the run up, and `fit` is the loop.

The helpers below them also serve `mixture.py`, where MME's agent takes the steps.
"""

import math
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer
from torch_geometric.data import Batch, Data

from mtut import MtutError, config
from mtut.batches import collate
from mtut.datasets import Dataset, DataSource, check_seed, load_dataset
from mtut.layers.side_inputs import WithSideInputs
from mtut.model import Model, Task
from mtut.training import devices
from mtut.training.checkpoint import RunFolder, with_split_of
from mtut.training.diagnose import check_training_set, task_of
from mtut.training.finetune import fine_tuning_changes, load_pretrained
from mtut.training.monitor import Monitor
from mtut.training.preprocess import prepare_labelled
from mtut.training.recipes import MODELS, Recipe, build_network, model_name, recipe_for
from mtut.training.record import Record
from mtut.training.report import REPORT, write_report
from mtut.training.run import Folder, Run, load_run
from mtut.training.sizing import changes_for, oversampled

CALIBRATION_MESHES = 256  # feature statistics are taken from this many training meshes
MAX_COPIES = 250  # aim for this many remeshed copies over the training set, with at least one of each mesh


@dataclass(frozen=True)
class Options:
    """The arguments of `mtut.training.train` that are not part of the recipe. Its docstring describes them."""

    preset: str | None
    seed: int
    aligned: bool | None
    keep_size: bool
    handed: bool | None
    validation: float
    overwrite: bool
    reuse: bool
    device: str | None
    curves: bool
    task: Task | None = None  # a task to take as it is, as all the experts of a mixture must share one


def train_network(
    model: type[Model], data: DataSource, out: Folder, options: Options, changes: dict, start: Run | None = None
) -> Run:
    """Train any model but a mixture, with these `changes` to its preset's recipe. `start` is a run to fine-tune."""
    # 1. Check the options, so that a typing mistake does not wait for a download.
    device, only_segments = devices.choose_device(options.device), not model.classifies
    recipe_for(model, options.preset, only_segments, **changes)
    folder = None if out is None else RunFolder(out, options.overwrite, options.reuse)

    # 2. Load the data, which decides the task, and so the recipe.
    data = training_data(data, options, folder)
    if start:
        changes = fine_tuning_changes(start, model, data, options.preset, changes)
    released = folder.format_1_run() if folder else None
    if released and released.model == model_name(model):  # the preset may have changed since
        changes = released.recipe.as_changes() | changes
    if config.preset(options.preset) == "laptop" and not start:
        chosen = changes_for(data, model_name(model), recipe_for(model, options.preset, data.segment))
        changes = chosen | ({"min_steps": 0} if "epochs" in changes else {}) | changes
    recipe = recipe_for(model, options.preset, data.segment, **changes)
    if released:
        task = replace(released.task, aligned=data.aligned, keep_size=options.keep_size)
    else:
        start_task = start.model.task if start else None
        task = options.task or task_of(data, recipe.faces, options.keep_size, options.handed, start_task)

    # 3. Build the network.
    torch.manual_seed(options.seed)
    network = build_network(model, task, recipe).to(device)
    run = Run(network, Record.new(model_name(model), options.preset, options.seed, recipe, task, data))
    if start:
        load_pretrained(run, start)
    if folder:
        if options.reuse and folder.holds_finished(run.record):
            return load_run(folder.path, model, options.device)
        folder.create()

    # 4. Turn the meshes into the network's inputs.
    held_out = prepare_labelled(network, run.record.only_unseen(data.validation), data.classes)
    prepare_labelled(network, data.test, data.classes)  # so that a bad test file stops the run before it trains
    copies = range(1 + copies_for(data, recipe.copies))
    versions = [prepare_labelled(network, data.train, data.classes, copy) for copy in copies]
    versions = [[version[i] for i in oversampled(data, recipe.oversampling)] for version in versions]

    # 5. Train, score and save.
    workers = devices.workers_for(network, recipe.batch_size) if recipe.threads == 1 and model in MODELS.values() else 1
    with devices.cpu_threads(recipe.threads):
        fit(run, versions, held_out, folder, options.curves, workers)
    return finish(run, data, folder, with_copies=len(versions) > 1)


@torch.enable_grad()
def fit(
    run: Run, versions: list[list[Data]], held_out: list[Data], folder: RunFolder | None, curves: bool, workers: int
) -> None:
    """The training loop. `versions[0]` is the training set, and `versions[1:]` are its remeshed copies."""
    model, recipe, seed, num_meshes = run.model, run.record.recipe, run.record.seed, len(versions[0])
    batches, epochs = recipe.length(num_meshes)
    model.train()
    rng = np.random.default_rng(seed)
    sample = collate(model, [versions[0][i] for i in rng.permutation(num_meshes)[:CALIBRATION_MESHES]], rng)
    if run.record.start is None:  # when fine-tuning, keep the pretrained feature statistics
        model.calibrate(sample)
    if isinstance(model, WithSideInputs):
        model.calibrate_side_inputs(sample)
    del sample  # which is far larger than a batch
    optimiser = make_optimiser(model.parameters(), recipe)
    if folder:
        folder.resume(run, optimiser)
    rank, world_size = devices.rank_and_world_size()  # 0 and 1, unless torchrun has started several processes
    forward = devices.wrap_ddp(ModelWithLoss(model, recipe.smoothing), len(run.history))

    def backward(batch: Batch, weight: float) -> Tensor:
        """Add the gradient of the loss times `weight`, and return the loss and the accuracy times `weight`."""
        logits, loss = forward(batch)
        (loss * (weight * world_size)).backward()  # as DDP divides by the number of processes
        return weight * torch.stack([loss.detach(), count_correct(logits, batch) / batch.num_graphs])

    monitor = Monitor(run, epochs, batches, curves)
    with monitor.bar, ThreadPoolExecutor(1) as second_thread:
        for epoch in range(len(run.history), epochs):
            # Each epoch has its own seed, so a resumed run draws what an unbroken one would.
            rng, started = np.random.default_rng([seed, epoch + 1]), time.perf_counter()
            torch.manual_seed(int(rng.integers(2**63)) + rank)
            model.train()
            totals = []
            for step, indices in enumerate(np.array_split(rng.permutation(num_meshes), batches)):
                drawn, size = draw_versions(versions, indices, rng), len(indices)
                optimiser.zero_grad()
                if workers > 1 and size > 1:  # each of two threads takes half of the batch
                    first, second = collate(model, drawn[: size // 2], rng), collate(model, drawn[size // 2 :], rng)
                    started_half = second_thread.submit(backward, first, first.num_graphs / size)
                    totals.append(size * (backward(second, second.num_graphs / size) + started_half.result()))
                else:
                    # Each process takes its share: with one process, all. One that has no share must still take the
                    # step, so it repeats another's mesh and gives it no weight.
                    batch = collate(model, drawn, rng, slice(rank % size, None, world_size))
                    totals.append(size * backward(batch, len(indices[rank::world_size]) / size))
                if recipe.clip:
                    nn.utils.clip_grad_norm_(model.parameters(), recipe.clip, foreach=True)
                optimiser.param_groups[0]["lr"] = recipe.rate_at(epoch * batches + step, batches, epochs)
                optimiser.step()
                monitor.step_done()
            # Reading a value makes the CPU wait for the GPU, so the loop does it only here, once an epoch.
            mean_loss, accuracy = (devices.sum_over_processes(torch.stack(totals).sum(dim=0)) / num_meshes).tolist()
            scores = {"loss": mean_loss, "accuracy": accuracy, "seconds": time.perf_counter() - started}
            end_epoch(run, scores, held_out, optimiser, folder)
            monitor.epoch_done()
    model.eval()


class ModelWithLoss(nn.Module):
    """The logits and the loss from one call. A loss may use weights, and DDP tracks only those used in that call."""

    def __init__(self, model: Model, smoothing: float) -> None:
        super().__init__()
        self.model, self.smoothing = model, smoothing

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        logits = self.model(batch)
        return logits.detach(), self.model.loss(logits, batch, self.smoothing)


def training_data(data: DataSource, options: Options, folder: RunFolder | None) -> Dataset:
    """Load the data set, hold out a share for validation, and check that the rest can be trained on."""
    check_seed(options.seed)
    if not isinstance(data, Dataset):
        data = load_dataset(data, options.seed)
    if options.aligned is not None:
        data = replace(data, aligned=options.aligned)
    if options.validation:
        data = data.with_validation(options.validation, options.seed)
    if folder and (released := folder.format_1_run()) and released.seed == options.seed:
        data = with_split_of(released, data)
    check_training_set(data)
    return data


def copies_for(data: Dataset, wanted: int) -> int:
    """How many remeshed copies to make of each training mesh."""
    return 0 if data.fragile else min(wanted, math.ceil(MAX_COPIES / len(data.train)))


def draw_versions[T](versions: Sequence[Sequence[T]], indices: np.ndarray, rng: np.random.Generator) -> list[T]:
    """For each index, the mesh as it is or, half of the time, one of its remeshed copies."""
    if len(versions) == 1:
        return [versions[0][i] for i in indices]
    drawn = []
    for i in indices:
        copy, use_copy = int(rng.integers(1, len(versions))), rng.integers(2)
        drawn.append(versions[copy if use_copy else 0][i])
    return drawn


def make_optimiser(parameters: Any, recipe: Recipe) -> Optimizer:
    return AdamW(parameters, recipe.rate, (recipe.beta_1, recipe.beta_2), weight_decay=recipe.weight_decay, fused=True)


def count_correct(logits: Tensor, data: Data) -> Tensor:
    """How many meshes are right. A segmented mesh counts by the weight of its right faces."""
    return (logits.argmax(dim=1) == data.y).float() @ data.weight


def end_epoch(
    run: Run, scores: dict[str, Any], held_out: Sequence[Data], optimiser: Optimizer, folder: RunFolder | None
) -> None:
    """Add the epoch's `scores` and its accuracy on the `held_out` meshes to the history, and save a checkpoint."""
    if not math.isfinite(scores["loss"]):
        raise MtutError(f"the loss became {scores['loss']} in epoch {len(run.history) + 1}: try a lower rate")
    if held_out:
        logits = run.infer_working(held_out, refine=False, voting=False)
        correct = sum(float(count_correct(rows, data)) for rows, data in zip(logits, held_out, strict=True))
        scores = scores | {"validation": correct / len(held_out)}
    run.history.append(scores)
    if folder and devices.is_main_process():
        folder.save_checkpoint(run, optimiser)


def finish(run: Run, data: Dataset, folder: RunFolder | None, with_copies: bool) -> Run:
    """Score the run, if there is a test mesh that it has not seen, and save it and its report."""
    run.metrics, outcomes = run.score(data) if run.record.only_unseen(data.test) else (None, [])
    run.fit_novelty(data.train, with_copies)
    if folder and devices.is_main_process():
        folder.save_finished(run)
        if outcomes:
            write_report(folder.path / REPORT, outcomes, run.classes, run.model.task)
    devices.barrier()
    return run
