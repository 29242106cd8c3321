"""The stored results: one JSON file for each experiment, in `data/results/`, and their means with 95% intervals."""

import json
import math
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from mtut import config
from mtut.training.comparison import CHOICE

PACKAGED = Path(__file__).with_name("stored")  # where a wheel has the repository's `data/results/`
Runs = list[dict[str, Any]]


def result_path(name: str, preset: str | None = None) -> Path:
    """Only `laptop` writes `ID.json`, so that a quick run never replaces a real result."""
    preset = config.preset(preset)
    file = f"{name}.json" if preset == "laptop" else f"{name}.{preset}.json"
    return (config.checkout_data() or Path("data")) / "results" / file


def stored(name: str, preset: str | None = None) -> dict[str, Any] | None:
    """An experiment's result: the user's own, else the package's. None if it has not been run."""
    own = result_path(name, preset)
    path = own if own.exists() else PACKAGED / own.name
    return json.loads(path.read_bytes()) if path.exists() else None


def stored_rows(name: str, preset: str | None = None) -> dict[str, dict[str, Any]]:
    """The result's rows, by their labels."""
    return {row["label"]: row for row in (stored(name, preset) or {}).get("rows", [])}


class Estimate(NamedTuple):
    mean: float  # in percent
    margin: float  # half the width of the interval; NaN if there is none

    def __format__(self, spec: str) -> str:
        return f"{self.mean:{spec}}" + ("" if math.isnan(self.margin) else f" ± {self.margin:{spec.lstrip('+')}}")


def scores(runs: Runs, metric: str) -> np.ndarray:
    """(seeds,) a mixture with a second opinion is scored by its gate's choice alone."""
    choices = [run.get("comparison", {}).get(CHOICE) for run in runs]
    return 100 * np.array([c[metric]["score"] if c else run[metric] for c, run in zip(choices, runs, strict=True)])


def over_seeds(values: np.ndarray) -> Estimate:
    """Student's interval, which is wider than two standard errors: 2.8 of them for five seeds, and 4.3 for three."""
    count = len(values)
    margin = stdtrit(count - 1, 0.975) * values.std(ddof=1) / count**0.5 if count > 1 else math.nan
    return Estimate(float(values.mean()), float(margin))


def best_expert(runs: Runs, metric: str) -> str:
    """The name, in a mixture's comparison, of the expert with the best mean score before the mixing."""
    experts = [method for method in runs[0]["comparison"] if re.fullmatch(r"\d+: \w+", method)]
    return max(experts, key=lambda expert: sum(run["comparison"][expert][metric]["score"] for run in runs))


def gain_on_best_expert(runs: Runs, metric: str) -> Estimate:
    """What the paper's chooser gains. A single run's interval is over its test meshes."""
    expert = best_expert(runs, metric)
    gains = scores(runs, metric) - [100 * run["comparison"][expert][metric]["score"] for run in runs]
    if len(runs) > 1:
        return over_seeds(gains)
    # Stored errors are of differences from the whole mixture. Their sum bounds that of the choice from the expert.
    methods = runs[0]["comparison"]
    return Estimate(float(gains[0]), 196 * sum(methods[m][metric]["error"] for m in (expert, CHOICE) if m in methods))
