"""The reproduction report: a verdict on each published figure, from the stored results."""

import math
from statistics import mean, stdev
from typing import Any

from mtut.reproduce.claims import CLAIMS, DIFFERENCES, Claim
from mtut.reproduce.experiments import experiment_of
from mtut.reproduce.results import stored_rows
from mtut.reproduce.tables import markdown
from mtut.training.comparison import CHOICE

TOLERANCE, NO_CHANGE = 1.0, 0.5  # points
RULE = (
    f"A figure is reproduced if ours is at most {TOLERANCE:g} point below it. An ablation is reproduced if our loss, "
    f"against the full method, is at least half the published loss, or if both change by under {NO_CHANGE:g}. "
    "MME is scored as in its paper, by asking one expert for each mesh."
)


def runs_of(name: str, label: str, preset: str | None = "laptop") -> list[dict[str, Any]]:
    """One stored row's runs; none if it was not run."""
    return stored_rows(name, preset).get(label, {}).get("runs", [])


def verdict(claim: Claim, preset: str | None = "laptop") -> dict[str, Any]:
    """The claim beside our figure: its mean, spread over the seeds, change from the full method, and seconds a run."""
    change = claim.published - claim.full if claim.full else None
    row: dict[str, Any] = {
        "source": claim.source,
        "entry": claim.entry,
        "published": claim.published,
        "command": claim.command or f"mtut reproduce {' '.join(claim.experiments)}",
        "published change": change,
    }
    ours = _measured(claim, claim.experiments, preset)
    if not ours:
        row |= {"verdict": "not run", "reason": claim.lacking or "no result is stored"}
        if claim.stand_in and (stand_in := _measured(claim, (claim.stand_in,), preset)):
            row["stand-in's change"] = stand_in["change"]
        return row
    if change is None:
        holds = ours["ours"] >= claim.published - TOLERANCE
    elif abs(change) < NO_CHANGE:
        holds = abs(ours["change"]) < NO_CHANGE
    else:
        holds = ours["change"] <= change / 2
    return row | ours | {"verdict": "reproduced" if holds else "not reproduced"}


def differences(name: str) -> str:
    """How an experiment's protocol differs from its source's."""
    return " ".join(text for prefix, text in DIFFERENCES.items() if name.startswith(prefix))


def verdicts_table(preset: str | None = "laptop") -> str:
    table = [["source", "entry", "published", "ours", "verdict", "command"]]
    for row in (verdict(claim, preset) for claim in CLAIMS):
        published = f"{row['published']:g}"
        if row["published change"] is not None:
            published += f" ({row['published change']:+.1f})"
        outcome = f"{row['verdict']}: {row['reason']}" if "reason" in row else row["verdict"]
        table.append([row["source"], row["entry"], published, _our_figure(row), outcome, f"`{row['command']}`"])
    return f"{RULE} Changes are in brackets.\n\n{markdown(table)}\n"


def _our_figure(row: dict[str, Any]) -> str:
    if "stand-in's change" in row:
        return "({:+.1f} on a stand-in)".format(row["stand-in's change"])
    if "ours" not in row:
        return ""
    text = f"{row['ours']:.1f}"
    if not math.isnan(row["spread"]):
        text += f" ± {row['spread']:.1f}"
    if "change" in row:
        text += f" ({row['change']:+.1f})"
    return text


def _measured(claim: Claim, names: tuple[str, ...], preset: str | None) -> dict[str, float] | None:
    """Our figure for a claim, as a mean over the experiments `names`; None unless all of them were run."""
    by_experiment = [_scores(name, claim.label, claim.metric, preset) for name in names]
    if not (by_experiment and all(by_experiment)):
        return None
    by_seed = [mean(scores) for scores in zip(*by_experiment, strict=True)]
    spread = stdev(by_seed) if len(by_seed) > 1 else math.nan
    measured = {"ours": mean(by_seed), "spread": spread, "seeds": len(by_seed)}
    if claim.full:  # compare on the same seeds, since each seed draws its own validation meshes
        full = _scores(names[0], experiment_of(names[0]).rows[0].label, claim.metric, preset)
        measured["change"] = measured["ours"] - mean(full[: len(by_seed)])
    measured["seconds"] = sum(mean(run["seconds"] for run in runs_of(name, claim.label, preset)) for name in names)
    return measured


def _scores(name: str, label: str, metric: str | None, preset: str | None) -> list[float]:
    """In percent, for each seed. A mixture with a second opinion is scored by its gate's choice alone."""
    metric, scores = metric or experiment_of(name).metric, []
    for run in runs_of(name, label, preset):
        if metric in run:
            choice = run.get("comparison", {}).get(CHOICE)
            scores.append(100 * (choice[metric]["score"] if choice else run[metric]))
    return scores
