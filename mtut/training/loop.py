"""The one training loop."""

import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data

from mtut import MtutError
from mtut.batches import collate
from mtut.datasets import Dataset
from mtut.model import Model
from mtut.training.checkpoint import released_recipe, resume
from mtut.training.curves import Monitor
from mtut.training.device import choose_device, cpu_threads
from mtut.training.distributed import Step, place_in_team, shared, summed
from mtut.training.inputs import labelled
from mtut.training.recipes import Recipe, model_class, model_name, recipe_for
from mtut.training.runs import Run, load_run
from mtut.training.stages import (
    CALIBRATION_MESHES,
    begin,
    copies_for,
    count_right,
    draw,
    end_epoch,
    finish,
    new_record,
    optimiser_for,
)
from mtut.training.tuning import inherited, take_over
from mtut.training.working import task_of


def train(
    model: str | type[Model],
    data: Dataset | str | Path,
    out: str | Path | None = None,
    *,
    preset: str | None = None,
    seed: int = 0,
    aligned: bool | None = None,
    validation: float = 0.0,
    start: Run | str | Path | None = None,
    overwrite: bool = False,
    device: str | None = None,
    curves: bool = True,
    **changes: Any,
) -> Run:
    """Train a model, and score its last epoch on the test split.

    Args:
        model: A name from `MODELS`, or a subclass of `Model`. "mme" calls `train_mixture`, with `experts=[...]`.
        data: A data set, its name, a folder or a CSV.
        out: Where to save the run. Repeating an interrupted call resumes it; a finished run is kept, unless
            `overwrite` is set.
        seed: Fixes the weights, the batches, the augmentation and any split that is not official.
        aligned: Whether all meshes stand the same way. By default, as the data set says.
        validation: A share of the training meshes to hold out, and to score after each epoch.
        start: A run of the same model to fine-tune. Its classes may differ.
        curves: Whether a notebook shows live curves.
        changes: Fields of `Recipe` or arguments of the model, such as `epochs=5, width=32`.
    """
    if model == "mme":
        from mtut.training.mixing import train_mixture  # which trains its experts with this function

        if start:
            raise MtutError("a mixture is not fine-tuned: fine-tune its experts, and mix those")
        options: dict[str, Any] = {"preset": preset, "seed": seed, "aligned": aligned, "validation": validation}
        options |= {"overwrite": overwrite, "device": device, "curves": curves}
        return train_mixture(changes.pop("experts", None), data, out, **options, **changes)
    kind, place = model_class(model), choose_device(device)
    recipe_for(model, preset, not kind.classifies, **changes)  # a mistyped option should not wait for a download
    if start and not isinstance(start, Run):
        start = load_run(start, None if isinstance(model, str) else model, device)
    data, folder = begin(data, out, seed, validation, overwrite)
    if isinstance(start, Run):
        changes = inherited(start, kind, data, recipe_for(model, preset, data.segment), changes)
    changes = changes if overwrite else released_recipe(folder, model_name(kind)) | changes
    recipe = recipe_for(model, preset, data.segment, **changes)

    torch.manual_seed(seed)
    task = task_of(data, recipe.faces, aligned)
    network = kind(task, **recipe.settings).to(place)
    run = Run(network, new_record(model_name(kind), preset, seed, recipe, task, data))
    if isinstance(start, Run):
        take_over(run, start)
    # All splits are prepared first, so that a bad test file stops the run before it trains.
    seen = set(run.record["split"]["train"])
    unseen = ([e for e in part if e.mesh.digest not in seen] for part in (data.validation, data.test))
    held_out, _ = (labelled(network, part, data.classes) for part in unseen)
    training = [
        labelled(network, data.train, data.classes, copy) for copy in range(1 + copies_for(data, recipe.copies))
    ]
    with cpu_threads(recipe.threads):
        _fit(run, recipe, training, held_out, folder, overwrite, curves)
    return finish(run, data, folder)


@torch.enable_grad()
def _fit(
    run: Run,
    recipe: Recipe,
    versions: list[list[Data]],
    held_out: list[Data],
    folder: Path | None,
    overwrite: bool,
    curves: bool,
) -> None:
    """`versions` holds the training set as it is, and then each remeshed copy of it."""
    model, seed, training = run.model.train(), run.record["seed"], versions[0]
    batches, epochs = recipe.length(len(training))
    rng = np.random.default_rng(seed)
    if "start" not in run.record:  # whose weights go with its own statistics
        model.calibrate(collate(model, [training[i] for i in rng.permutation(len(training))[:CALIBRATION_MESHES]], rng))
    optimiser = optimiser_for(model.parameters(), recipe)
    if folder:
        resume(folder, run, optimiser, overwrite)

    (rank, processes), forward = place_in_team(), shared(Step(model, recipe.smoothing), len(run.history))
    monitor = Monitor(run.history, epochs, batches, curves)
    with monitor.bar:
        for epoch in range(len(run.history), epochs):
            # Each epoch has its own seed, so a resumed run draws what an unbroken one would.
            rng, started = np.random.default_rng([seed, epoch + 1]), time.perf_counter()
            torch.manual_seed(int(rng.integers(2**63)) + rank)
            model.train()
            totals = []
            for step, chosen in enumerate(np.array_split(rng.permutation(len(training)), batches)):
                optimiser.param_groups[0]["lr"] = recipe.rate_at(epoch * batches + step, batches, epochs)
                # A process with no mesh of this batch still takes part, on one that counts for nothing.
                mine = len(chosen[rank::processes])
                batch = collate(model, draw(versions, chosen, rng), rng, slice(rank % len(chosen), None, processes))
                logits, loss = forward(batch)
                optimiser.zero_grad()
                (loss * (mine * processes / len(chosen))).backward()
                if recipe.clip:
                    torch.nn.utils.clip_grad_norm_(model.parameters(), recipe.clip, foreach=True)
                optimiser.step()
                totals.append(torch.stack([loss.detach() * mine, count_right(logits, batch) * bool(mine)]))
                monitor.bar.update()
            # Only here, once an epoch, does the loop read anything back from the device.
            mean_loss, accuracy = (summed(torch.stack(totals).sum(dim=0)) / len(training)).tolist()
            scores = {"loss": mean_loss, "accuracy": accuracy, "seconds": time.perf_counter() - started}
            end_epoch(run, scores, held_out, optimiser, folder)
            monitor.epoch_done()
    model.eval()
