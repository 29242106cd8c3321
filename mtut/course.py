"""What only the notebooks need."""

from collections.abc import Sequence

import numpy as np
from IPython.display import Markdown, display
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from mtut.datasets import Dataset, Unavailable, load_dataset
from mtut.training import Run, load_run, train

TOY_NOTICE = "Running on the toy set"


def real_or_toy(name: str, toy: str = "toy") -> Dataset:
    """The named set or, with a prominent notice, the toy one. Only notebooks ever substitute a set."""
    try:
        return load_dataset(name)
    except Unavailable as error:
        warning = "Whatever this notebook computes is a toy figure, even where the text names the real set."
        display(Markdown(f"### ⚠ {TOY_NOTICE}, not on `{name}`\n{warning}\n\n    {error}"))
        return load_dataset(toy)


def shipped_or_toy(name: str, data: Dataset) -> Run:
    """The shipped weights if `data` is what they were trained on. Else the same model, quickly fitted to `data`."""
    run = load_run(name)
    return (
        run
        if run.record["data"] == data.name
        else train(run.record["model"], data, preset="smoke", epochs=15, curves=False)
    )


def show_matrix(matrix: ArrayLike, rows: Sequence[str], columns: Sequence[str], title: str, ax: Axes) -> None:
    """Draw a small matrix with its rows and columns named, and every entry other than 0 written in."""
    values = np.asarray(matrix)
    ax.imshow(values, cmap="Blues", vmin=0, vmax=1.8 * values.max())
    ax.set_xticks(range(len(columns)), columns, fontsize=8)
    ax.set_yticks(range(len(rows)), rows, fontsize=8)
    ax.set_title(title, fontsize=10)
    ax.tick_params(length=0)
    for row, column in np.argwhere(values):
        ax.text(column, row, f"{round(float(values[row, column]), 2):g}", ha="center", va="center", fontsize=9)
