"""An experiment is a table of results. Each of its rows trains one model on one data set, by one recipe."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from mtut.registry import MIXTURE, NETWORKS
from mtut.reproduce.published import EXPERTS
from mtut.training.recipes import Recipe, mixture_recipe, recipe_for

PAPERS_EXPERTS = "the paper's three"  # the label of a mixture of the published experts


@dataclass(frozen=True)
class Row:
    """One line of a results table. `changes` alter the preset's recipe; `published` is in percent.

    `data` is a data set's name, or a folder or CSV in the data folder.
    """

    label: str
    model: str
    data: str
    changes: dict[str, Any] = field(default_factory=dict)
    published: float | None = None
    segment: bool = False
    aligned: bool | None = None
    seeds: tuple[int, ...] = (0, 1, 2)
    validation: float = 0.0  # if set, the row is scored on this share of the training set, not on the test set
    held_out: float = 0.0  # a further share that the row's run never sees, for a gate to learn on
    experts: tuple["Row", ...] = ()  # if the row is a mixture

    def recipe(self, preset: str | None) -> Recipe:
        if self.experts:
            return mixture_recipe(preset, self.segment, **self.changes)
        return recipe_for(self.model, preset, self.segment, **self.changes)


@dataclass(frozen=True)
class Experiment:
    title: str
    rows: list[Row]
    disturbed: bool = False  # also score rotated, rescaled and renumbered test meshes, and remeshed ones
    metric: str = "accuracy"  # the score that stands beside the published figure
    also: tuple[str, ...] = ()  # more scores for the table
    compared: bool = False  # set each mixture beside its experts, their vote and average, and the oracle


def network_rows(data: str, models: Iterable[str], **options: Any) -> list[Row]:
    """A row for each network, with its authors' figure for this data, if there is one."""
    figures = EXPERTS.get(data, {})
    return [Row(NETWORKS[model].title, model, data, published=figures.get(model), **options) for model in models]


def mixture_row(label: str, experts: list[Row], published: float | None = None, **options: Any) -> Row:
    """A mixture on its experts' data, splits and seeds."""
    row = replace(experts[0], label=label, model=MIXTURE, changes={}, published=published, held_out=0.0)
    return replace(row, experts=tuple(experts), **options)
