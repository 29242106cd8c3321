"""The reproduction report: a verdict on each published claim, from the stored results."""

from statistics import mean
from typing import Any

from mtut.reproduce.claims import BEST_EXPERT, CLAIMS, PUBLISHED, Claim
from mtut.reproduce.experiments import experiment_of
from mtut.reproduce.results import Estimate, gain_on_best_expert, over_seeds, scores, stored_rows
from mtut.reproduce.tables import markdown

VERDICTS = "reproduced", "not reproduced", "inconclusive", "not comparable", "not run"
REPRODUCED, NOT_REPRODUCED, INCONCLUSIVE, NOT_COMPARABLE, NOT_RUN = VERDICTS
RULE, TOLERANCE = PUBLISHED["rule"].format_map(PUBLISHED), PUBLISHED["tolerance"]


def runs_of(name: str, label: str, preset: str | None = "laptop") -> list[dict[str, Any]]:
    """One stored row's runs; none if it was not run."""
    return stored_rows(name, preset).get(label, {}).get("runs", [])


def verdict(claim: Claim, preset: str | None = "laptop") -> dict[str, Any]:
    """The claim beside ours, with its interval. "as measured" is the verdict if differences of data are ignored."""
    row: dict[str, Any] = {
        "source": claim.source,
        "entry": claim.entry,
        "published": claim.published,
        "is a gain": claim.rival is not None,
        "command": claim.command or f"mtut reproduce {' '.join(claim.experiments)}",
    }
    if ours := _measured(claim, claim.experiments, preset):
        row |= {"verdict": NOT_COMPARABLE, "reason": claim.not_comparable} if claim.not_comparable else {}
    else:
        row |= {"verdict": NOT_RUN, "reason": claim.not_run or "no result is stored"}
        if claim.stand_in and (ours := _measured(claim, (claim.stand_in,), preset)):
            row["stand-in"] = claim.stand_in
    if ours:
        row |= {"ours": ours.mean, "margin": ours.margin, "as measured": judge(claim, ours)}
        row.setdefault("verdict", row["as measured"])
    return row


def judge(claim: Claim, ours: Estimate) -> str:
    """`RULE`. An estimate with no interval has a margin of NaN, which fails every comparison."""
    low, high = ours.mean - ours.margin, ours.mean + ours.margin
    if claim.rival is None:
        holds, fails = low >= claim.published - TOLERANCE, high < claim.published - TOLERANCE
    elif claim.published > 0:
        holds, fails = low > 0, high < claim.published / 2
    else:
        holds, fails = low >= -TOLERANCE and high <= TOLERANCE, low > TOLERANCE or high < -TOLERANCE
    return NOT_REPRODUCED if fails else REPRODUCED if holds else INCONCLUSIVE


def verdicts_table(preset: str | None = "laptop") -> str:
    table = [["source", "entry", "published", "ours", "verdict", "command"]]
    for row in (verdict(claim, preset) for claim in CLAIMS):
        sign = "+" if row["is a gain"] else ""
        ours = f"{Estimate(row['ours'], row['margin']):{sign}.1f}" if "ours" in row else ""
        if "stand-in" in row:
            ours = f"({ours} in `{row['stand-in']}`)"
        outcome = f"{row['verdict']}: {row['reason']}" if "reason" in row else row["verdict"]
        table.append([row["source"], row["entry"], f"{row['published']:{sign}g}", ours, outcome, f"`{row['command']}`"])
    return f"{RULE}\n\n{markdown(table)}\n"


def _measured(claim: Claim, names: tuple[str, ...], preset: str | None) -> Estimate | None:
    """The mean over the experiments `names`, which count as independent; None unless all of them were run."""
    estimates, rows = [], []
    for name in names:
        labels = [row.label for row in experiment_of(name).rows]
        if claim.rival != BEST_EXPERT or len({row.data for row in experiment_of(name).rows}) == 1:
            labels = [claim.label if name in claim.experiments else labels[0]]  # else each row is a category
        rows += [(name, label) for label in labels]
    for name, label in rows:
        metric = claim.metric or experiment_of(name).metric
        runs = runs_of(name, label, preset)
        if not runs or (claim.rival not in (None, BEST_EXPERT) and not runs_of(name, claim.rival or "", preset)):
            return None
        if claim.rival == BEST_EXPERT:
            estimates.append(gain_on_best_expert(runs, metric))
        elif claim.rival:
            estimates.append(over_seeds(scores(runs, metric) - scores(runs_of(name, claim.rival, preset), metric)))
        elif len(runs) == 1 and "correct" in runs[0]:
            share = runs[0][metric]
            estimates.append(Estimate(100 * share, 196 * (share * (1 - share) / runs[0]["meshes"]) ** 0.5))
        else:
            estimates.append(over_seeds(scores(runs, metric)))
    if not estimates:
        return None
    return Estimate(mean(e.mean for e in estimates), sum(e.margin**2 for e in estimates) ** 0.5 / len(estimates))
