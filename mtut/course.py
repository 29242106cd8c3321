"""Helpers for the notebooks: falling back on the toy data, and two kinds of picture."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from IPython.display import Markdown, display
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from mtut import config
from mtut.datasets import Dataset, Unavailable, load_dataset, split
from mtut.mesh import Mesh
from mtut.plot import show
from mtut.training import Run, load_run, train, train_mixture
from mtut.training.run import SHIPPED

TOY_NOTICE = "Running on the toy set"
LEGS_DOWN = (-25, 195)  # a view for `show`: on their principal axes, most animals lie on their backs
QUICK_RUNS: dict[tuple[str, str], Run] = {}  # kept, so that a toy mixture uses the experts that are shown beside it


def real_or_toy(name: str, toy: str = "toy") -> Dataset:
    """The named set or, with a prominent notice, the toy one. Only notebooks ever substitute or thin a set."""
    try:
        data = load_dataset(name)
    except Unavailable as error:
        warning = "Whatever this notebook computes is a toy figure, even where the text names the real set."
        display(Markdown(f"### ⚠ {TOY_NOTICE}, not on `{name}`\n{warning}\n\n    {error}"))
        return load_dataset(toy)
    if config.preset() != "smoke":
        return data
    print(f"smoke preset: every figure that is computed here is for a fifth of {name}")
    return replace(data, train=split(data.train, 0.2, seed=0)[1], test=split(data.test, 0.2, seed=0)[1])


def shipped_or_toy(name: str, data: Dataset) -> Run:
    """The shipped weights if `data` is what they were trained on. Else toy weights, shipped or quickly fitted."""
    run = load_run(name)
    if run.record.data == data.name:
        return run
    if run.record.experts:
        experts = [_quick_run(expert.model, data) for expert in run.record.experts]
        return train_mixture(experts, data, preset="smoke", curves=False)
    toy = f"{run.record.model}-{data.name}"
    return load_run(toy) if (SHIPPED / toy).exists() else _quick_run(run.record.model, data)


def _quick_run(model: str, data: Dataset) -> Run:
    if (model, data.name) not in QUICK_RUNS:
        QUICK_RUNS[model, data.name] = train(model, data, preset="smoke", epochs=15, curves=False)
    return QUICK_RUNS[model, data.name]


def show_walk(
    mesh: Mesh, walk: ArrayLike, title: str, ax: Axes, colours: ArrayLike | None = None, **options: Any
) -> None:
    """Draw a walk's edges in `colours`, one value a step; by default from dark at its start to light at its end."""
    steps = np.sort([np.asarray(walk)[:-1], np.asarray(walk)[1:]], axis=0).T
    values = np.linspace(0, 1, len(steps)) if colours is None else np.asarray(colours)
    of_edge = dict(zip(map(tuple, steps.tolist()), values, strict=True))
    blank = -1 if values.dtype.kind == "i" else np.nan
    painted = [of_edge.get(tuple(edge), blank) for edge in mesh.edges.tolist()]
    show(mesh, painted, "edges", title=title, cmap="plasma", key=False, ax=ax, **options)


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
