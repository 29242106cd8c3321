"""An experiment is a table of results, each row of which trains one model by one recipe. See `experiments.toml`."""

import tomllib
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from mtut import check_choice, config
from mtut.datasets.catalogue import CATALOGUE
from mtut.registry import MIXTURE
from mtut.training.recipes import Recipe, mixture_recipe, preset_table, recipe_for


@dataclass(frozen=True)
class Row:
    """One line of a results table. `changes` alter the preset's recipe."""

    label: str
    model: str
    data: str  # a data set's name, one that `runner.py` has a rule for, or a folder in the data folder
    changes: dict[str, Any] = field(default_factory=dict)
    segment: bool = False
    aligned: bool | None = None
    seeds: tuple[int, ...] = (0, 1, 2)
    validation: float = 0.0  # if set, the row is scored on this share of the training set, not on the test set
    held_out: float = 0.0  # a further share that the row's run never sees, for a gate to learn on
    experts: tuple["Row", ...] = ()  # if the row is a mixture

    @property
    def is_aligned(self) -> bool:
        return self.data in CATALOGUE and CATALOGUE[self.data].aligned if self.aligned is None else self.aligned

    def recipe(self, preset: str | None) -> Recipe:
        if self.experts:
            return mixture_recipe(preset, self.segment, **self.changes)
        chosen = preset_table(self.model, config.preset(preset), "unaligned")
        changes = chosen | self.changes if self.segment and not self.is_aligned else self.changes
        return recipe_for(self.model, preset, self.segment, **changes)


@dataclass(frozen=True)
class Experiment:
    title: str
    rows: list[Row]
    protocol: str = ""  # how ours differs from the source's
    disturbed: bool = False  # also score rotated, rescaled and renumbered test meshes, and remeshed ones
    metric: str = "accuracy"  # the score that stands beside the published figure
    also: tuple[str, ...] = ()  # more scores for the table
    baselines: tuple[str, ...] = ()  # the labels of rows that those below them are set against, seed by seed
    compared: bool = False  # set each mixture beside its experts, their vote and average, and the oracle
    routing: bool = False  # do so for the first row, and show which expert gets each class
    on_request: bool = False  # run it only when it is named


def _read(file: Path) -> dict[str, Experiment]:
    tables = tomllib.loads(file.read_text())
    named_changes, experiments = tables.pop("changes"), dict[str, Experiment]()

    def build_row(label: str, keys: dict[str, Any]) -> Row:
        for name in keys.pop("use", ()):
            keys = named_changes[name] | keys
        source, models = keys.pop("experts_from", None), keys.pop("experts", ())
        own = _take_fields(keys, Row)
        own["data"] = own["data"].format(label)
        recipes = {row.model: row for row in reversed(experiments[source].rows)} if source else {}
        experts = tuple(recipes.get(model) or Row(model, model, **own) for model in models)
        return Row(label, own.pop("model", MIXTURE), changes=keys, experts=experts, **own)

    for name, table in tables.items():
        like = table.pop("like", None)
        tables[name] = tables.get(like, {}) | table
        keys = dict(tables[name])
        rows = keys.pop("rows")
        own, rows = _take_fields(keys, Experiment), dict.fromkeys(rows, {}) if isinstance(rows, list) else rows
        experiments[name] = Experiment(rows=[build_row(label, keys | row) for label, row in rows.items()], **own)
    return experiments


def _take_fields(keys: dict[str, Any], kind: type) -> dict[str, Any]:
    """Remove from `keys` those that are fields of a dataclass, and return them, with lists as tuples."""
    taken = {each.name: keys.pop(each.name) for each in fields(kind) if each.name in keys}
    return {name: tuple(value) if isinstance(value, list) else value for name, value in taken.items()}


_ALL = _read(Path(__file__).with_suffix(".toml"))
EXPERIMENTS = {name: experiment for name, experiment in _ALL.items() if not experiment.on_request}
ON_REQUEST = {name: experiment for name, experiment in _ALL.items() if experiment.on_request}


def experiment_of(name: str) -> Experiment:
    check_choice("result", name, known := EXPERIMENTS | ON_REQUEST)
    return known[name]
