"""Show training as it goes: live curves in a notebook, and a progress bar elsewhere."""

import statistics
import time
from itertools import pairwise
from typing import Any

from mtut.progress import in_notebook, note, progress
from mtut.training.run import Run

History = list[dict[str, Any]]
REDRAW_SECONDS, TIMED_STEPS = 4, 30


class Monitor:
    """The loop calls `step_done` after each step, and `epoch_done` once the epoch is in the `history`."""

    def __init__(self, run: Run, epochs: int, batches: int, curves: bool) -> None:
        self.run, self.history, self.epochs, self.live = run, run.history, epochs, curves and in_notebook()
        self.bar = progress(None, "training", total=epochs * batches, initial=len(run.history) * batches)
        self.steps_left, self.times = (epochs - len(run.history)) * batches, list[float]()
        self.display: Any = None
        self.last_drawn = 0.0

    def step_done(self) -> None:
        """After the first few steps, say what is being trained, and how long it will take."""
        self.bar.update()
        self.times.append(time.monotonic())
        if len(self.times) == min(TIMED_STEPS, self.steps_left):
            model, recipe = self.run.model, self.run.record.recipe
            seconds = self.steps_left * statistics.median([b - a for a, b in pairwise(self.times)] or [0])
            width = f"width {recipe.settings['width']}, " if "width" in recipe.settings else ""
            plan = f"{width}{self.epochs} epochs, {model.task.faces} faces a mesh"
            duration = f"about {seconds / 60:.0f} min" if seconds > 60 else "under a minute"
            note(f"training {self.run.record.model} on {next(model.parameters()).device}: {plan}; {duration}")

    def epoch_done(self) -> None:
        last = self.history[-1]
        scores = {name: f"{last[name]:.3f}" for name in ("loss", "accuracy", "validation") if name in last}
        self.bar.set_postfix({"epoch": f"{len(self.history)}/{self.epochs}"} | scores, refresh=False)
        is_due = time.monotonic() > self.last_drawn + REDRAW_SECONDS or len(self.history) == self.epochs
        if self.live and is_due:
            from IPython.display import Image, display

            picture, self.last_drawn = Image(_curves(self.history, self.epochs)), time.monotonic()
            if self.display:
                self.display.update(picture)
            else:
                self.display = display(picture, display_id=True)


def _curves(history: History, epochs: int) -> bytes:
    """A PNG of loss and accuracy so far."""
    from matplotlib.figure import Figure

    from mtut.plot.viewer import png_bytes

    figure, done = Figure(figsize=(8, 2.6), layout="constrained"), range(1, len(history) + 1)
    left, right = figure.subplots(1, 2)
    left.plot(done, [epoch["loss"] for epoch in history], ".-")
    left.set(xlabel="epoch", ylabel="training loss", xlim=(0, epochs + 1))
    for name, label in [("accuracy", "training"), ("validation", "validation")]:
        if name in history[0]:
            right.plot(done, [100 * epoch[name] for epoch in history], ".-", label=label)
    right.set(xlabel="epoch", ylabel="accuracy (%)", xlim=(0, epochs + 1), ylim=(0, 103))
    right.legend(loc="lower right")
    return png_bytes(figure)
