"""What `mtut reproduce` can run: each experiment's rows, beside the published figures."""

from dataclasses import dataclass, field
from typing import Any

from mtut.training.recipes import PLAIN_ADAM


@dataclass(frozen=True)
class Row:
    """One line of a results table. `changes` alter the preset's recipe; `published` is in percent."""

    label: str
    model: str
    data: str
    changes: dict[str, Any] = field(default_factory=dict)
    published: float | None = None
    aligned: bool | None = None
    seeds: tuple[int, ...] = (0, 1, 2)
    validation: float = (
        0.0  # if set, the row is scored on this share of the training set, not on the test set
    )


@dataclass(frozen=True)
class Experiment:
    title: str
    rows: list[Row]
    disturbed: bool = False  # also score rotated, rescaled and renumbered copies of the test meshes


def _hmc_ladder() -> list[Row]:
    """Each step keeps those before it. The first is the TopoModelX tutorial, and the last our own recipe."""
    network = {"width": 60, "layers": 1, "residual": False}
    optimiser = PLAIN_ADAM | {"batch_size": 1, "rate": 1e-3}
    start = network | optimiser | {"min_steps": 0}
    steps: list[tuple[str, dict[str, Any], bool]] = [
        ("the tutorial's recipe, 5 epochs", start | {"scaled": False, "epochs": 5}, True),
        ("+ 36 epochs", start | {"scaled": False}, True),
        ("+ logarithms and standardising", start, True),
        ("+ random rotations", start, False),
        ("+ our optimiser settings", network | {"min_steps": 0}, False),
        ("+ a second, residual layer; width 64", {"min_steps": 0}, False),
    ]
    return [
        Row(label, "hmc", "shrec11", changes, aligned=aligned, validation=0.25)
        for label, changes, aligned in steps
    ]


EXPERIMENTS = {
    "hmc-shrec11": Experiment(
        "HMC on SHREC11, 16/4", [Row("HMC", "hmc", "shrec11", published=99.17)], disturbed=True
    ),
    "hmc-shrec11-10": Experiment("HMC on SHREC11, 10/10", [Row("HMC", "hmc", "shrec11-10")], disturbed=True),
    "hmc-ablation": Experiment("From the TopoModelX tutorial's recipe to ours", _hmc_ladder()),
}
