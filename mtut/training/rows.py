"""What an experiment is: rows, each a model, a data set and a recipe."""

from dataclasses import dataclass, field, replace
from typing import Any

NAMES = {"meshcnn": "MeshCNN", "pdmeshnet": "PD-MeshNet", "meshwalker": "MeshWalker", "attwalk": "AttWalk"}
NAMES |= {"meshnet": "MeshNet", "meshformer": "MeshFormer", "hmc": "HMC", "ngd": "NGD"}
THREE = "the paper's three"  # the label of a mixture of the published experts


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
    experts: tuple["Row", ...] = ()  # a mixture's


@dataclass(frozen=True)
class Experiment:
    title: str
    rows: list[Row]
    disturbed: bool = False  # also score rotated, rescaled and renumbered test meshes, and remeshed ones
    metric: str = "accuracy"  # the score that stands beside the published figure
    also: tuple[str, ...] = ()  # more scores for the table
    compared: bool = False  # set each mixture beside its experts, their vote and average, and the oracle


def singles(data: str, published: dict[str, float | None], **options: Any) -> list[Row]:
    """A row for each model, with its published figure."""
    return [Row(NAMES[model], model, data, published=figure, **options) for model, figure in published.items()]


def mixture(label: str, experts: list[Row], published: float | None = None, **options: Any) -> Row:
    """A mixture on its experts' data, splits and seeds."""
    row = replace(experts[0], label=label, model="mme", changes={}, published=published, held_out=0.0)
    return replace(row, experts=tuple(experts), **options)
