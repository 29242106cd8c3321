"""Show training as it goes: live curves in a notebook, and a progress bar elsewhere."""

import io
import time
from typing import Any

from mtut.progress import in_notebook, progress

History = list[dict[str, Any]]
REDRAW_SECONDS = 4


class Monitor:
    """The loop calls `bar.update` after each step, and `epoch_done` once the epoch is in the `history`."""

    def __init__(self, history: History, epochs: int, batches: int, curves: bool) -> None:
        self.history, self.epochs, self.live = history, epochs, curves and in_notebook()
        self.bar = progress(None, "training", total=epochs * batches, initial=len(history) * batches)
        self.display: Any = None
        self.last_drawn = 0.0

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

    figure, done = Figure(figsize=(8, 2.6), layout="constrained"), range(1, len(history) + 1)
    left, right = figure.subplots(1, 2)
    left.plot(done, [epoch["loss"] for epoch in history], ".-")
    left.set(xlabel="epoch", ylabel="training loss", xlim=(0, epochs + 1))
    for name, label in [("accuracy", "training"), ("validation", "validation")]:
        if name in history[0]:
            right.plot(done, [100 * epoch[name] for epoch in history], ".-", label=label)
    right.set(xlabel="epoch", ylabel="accuracy (%)", xlim=(0, epochs + 1), ylim=(0, 103))
    right.legend(loc="lower right")
    picture = io.BytesIO()
    figure.savefig(picture, format="png")
    return picture.getvalue()
