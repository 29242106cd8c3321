"""The reproduction report: a verdict on each published figure, and the headline table, from the stored results."""

import math
from statistics import mean, stdev
from typing import Any

from mtut.training.claims import CLAIMS, DIFFERENCES, Claim
from mtut.training.comparison import CHOICE
from mtut.training.experiments import experiment_of
from mtut.training.reproduce import stored_rows
from mtut.training.rows import THREE
from mtut.training.tables import markdown, pooled

TOLERANCE, NO_CHANGE = 1.0, 0.5  # points
RULE = (
    f"A figure is reproduced if ours is at most {TOLERANCE:g} point below it. An ablation is reproduced if our loss, "
    f"against the full method, is at least half the published loss, or if both change by under {NO_CHANGE:g}. "
    "MME is scored as in its paper, by asking one expert for each mesh."
)


def runs_of(name: str, label: str, preset: str | None = "laptop") -> list[dict[str, Any]]:
    """One stored row's runs; none if it was not run."""
    return next((row["runs"] for row in stored_rows(name, preset) if row["label"] == label), [])


def verdict(claim: Claim, preset: str | None = "laptop") -> dict[str, Any]:
    """The claim beside our figure: its mean, spread over the seeds, change from the full method, and seconds a run."""
    found = {"source": claim.source, "entry": claim.entry, "published": claim.published}
    found["command"] = claim.command or f"mtut reproduce {' '.join(claim.experiments)}"
    found["published change"] = claim.full and claim.published - claim.full
    ours = _measured(claim, claim.experiments, preset)
    if not ours:
        found |= {"verdict": "not run", "reason": claim.lacking or "no result is stored"}
        stand_in = claim.stand_in and _measured(claim, (claim.stand_in,), preset)
        return found | ({"stand-in's change": stand_in["change"]} if stand_in else {})
    holds = ours["ours"] >= claim.published - TOLERANCE
    if claim.full:
        change = claim.published - claim.full
        holds = abs(ours["change"]) < NO_CHANGE if abs(change) < NO_CHANGE else ours["change"] <= change / 2
    return found | ours | {"verdict": "reproduced" if holds else "not reproduced"}


def differences(name: str) -> str:
    """How an experiment's protocol differs from its source's."""
    return " ".join(text for start, text in DIFFERENCES.items() if name.startswith(start))


def verdicts_table(preset: str | None = "laptop") -> str:
    table = [["source", "entry", "published", "ours", "verdict", "command"]]
    for row in (verdict(claim, preset) for claim in CLAIMS):
        published, ours, said = f"{row['published']:g}", "", row["verdict"]
        published += f" ({row['published change']:+.1f})" if row["published change"] is not None else ""
        if "ours" in row:
            ours = f"{row['ours']:.1f}" + ("" if math.isnan(row["spread"]) else f" ± {row['spread']:.1f}")
            ours += f" ({row['change']:+.1f})" if "change" in row else ""
        else:
            said += f": {row['reason']}"
            ours = "({:+.1f} on a stand-in)".format(row["stand-in's change"]) if "stand-in's change" in row else ""
        table.append([row["source"], row["entry"], published, ours, said, f"`{row['command']}`"])
    return f"{RULE} Changes are in brackets.\n\n{markdown(table)}\n"


def headline() -> str:
    """The README's table."""

    def line(model: str, data: str, name: str, at: slice = slice(1), together: bool = False) -> list[str]:
        rows = stored_rows(name, "laptop")[at]
        columns = [[100 * row["accuracy"] for row in rows], [row["published_percent"] for row in rows]]
        columns = [[mean(column)] for column in columns] if together else columns
        return [model, data, *(" / ".join(f"{x:.1f}" for x in column if x) for column in columns)]

    def mixed(data: str, name: str) -> list[str]:
        row = next(row for row in stored_rows(name, "laptop") if row["label"] == THREE)
        each = {method: score for method, (score, *_) in pooled(row, experiment_of(name).metric).items()}
        best = max(score for method, score in each.items() if method[0].isdigit() and "," not in method)
        ours = f"{each.get(CHOICE, each['mixture']):.1f}" + f"; {each['mixture']:.1f} with a second opinion" * (
            CHOICE in each
        )
        return ["MME", f"{data}; its best expert has {best:.1f}", ours, f"{row['published_percent']:.1f}"]

    return markdown(
        [
            ["Model", "Data", "Ours (%)", "Published (%)"],
            line("HMC", "SHREC11, 16/4", "hmc-shrec11"),
            line(
                "NGD-Transformer", "COSEG aliens / chairs / vases, by area; ours are simplified", "ngd-coseg", slice(3)
            ),
            line("NGD-Transformer", "Labeled PSB, mean of 19 categories, by area", "ngd-psb", slice(None), True),
            line("MeshWalker / MeshCNN / PD-MeshNet / AttWalk", "SHREC11, 10/10", "experts-shrec11-10", slice(4)),
            mixed("SHREC11, 10/10", "mme-shrec11-10"),
            mixed("Cubes", "mme-cubes"),
            mixed("Human Body, by face", "mme-human"),
        ]
    )


def _measured(claim: Claim, names: tuple[str, ...], preset: str | None) -> dict[str, float] | None:
    each = [_scores(name, claim.label, claim.metric, preset) for name in names]
    if not (each and all(each)):
        return None
    by_seed = [mean(scores) for scores in zip(*each, strict=True)]
    seconds = sum(mean(run["seconds"] for run in runs_of(name, claim.label, preset)) for name in names)
    found = {"ours": mean(by_seed), "spread": stdev(by_seed) if by_seed[1:] else math.nan, "seeds": len(by_seed)}
    if claim.full:  # on the same seeds, since each draws its own validation meshes
        full = _scores(names[0], experiment_of(names[0]).rows[0].label, claim.metric, preset)
        found["change"] = found["ours"] - mean(full[: len(by_seed)])
    return found | {"seconds": seconds}


def _scores(name: str, label: str, metric: str | None, preset: str | None) -> list[float]:
    """In percent, for each seed."""
    metric, runs = metric or experiment_of(name).metric, runs_of(name, label, preset)
    chosen = [run.get("comparison", {}).get(CHOICE) for run in runs]
    return [
        100 * (own[metric]["score"] if own else run[metric])
        for run, own in zip(runs, chosen, strict=True)
        if metric in run
    ]
