"""A claim is a figure or a gain that a source publishes for its own method. They are listed in `published.toml`."""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mtut.reproduce.experiments import experiment_of

BEST_EXPERT = "its best expert"  # in place of a row's label: the mixture's best expert, before the mixing
PUBLISHED = tomllib.loads(Path(__file__).with_name("published.toml").read_text("utf-8"))


@dataclass(frozen=True)
class Claim:
    """The row `label` scores `published` percent or, if there is a `rival` row, that many points more than the rival.

    Ours is the mean over the `experiments`. `published.toml` describes the other fields.
    """

    source: str
    entry: str
    published: float
    experiments: tuple[str, ...] = ()
    label: str = ""
    rival: str | None = None
    metric: str | None = None
    not_comparable: str = ""
    not_run: str = ""
    stand_in: str | None = None
    command: str = ""


def published_figure(name: str, label: str) -> float | None:
    """The figure that stands beside one row of an experiment."""
    for table in PUBLISHED["table"]:
        if table.get("experiment") == name and table.get("beside", "metric" not in table):
            if label in table["figures"]:
                return table["figures"][label]
            if "full" in table and label == experiment_of(name).rows[0].label:
                return table["full"]
    return None


def _claims_of(table: dict[str, Any]) -> list[Claim]:
    experiments = (named,) if isinstance(named := table.get("experiment", []), str) else tuple(named)
    shared = {key: table[key] for key in table.keys() & {"metric", "not_comparable", "not_run", "stand_in", "command"}}
    source, data, claims = table["source"], f"{table['data']}: " if "data" in table else "", []
    for label, figure in table["figures"].items():
        if "full" in table:
            gain, full = round(table["full"] - figure, 2), experiment_of(experiments[0]).rows[0].label
            claims.append(Claim(source, f"{data}gain on {label}", gain, experiments, full, label, **shared))
        else:
            claims.append(Claim(source, data + label, figure, experiments, label, **shared))
    return claims


CLAIMS = [claim for table in PUBLISHED["table"] if table.get("claim", True) for claim in _claims_of(table)]
