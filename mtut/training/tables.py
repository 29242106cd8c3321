"""Stored results as Markdown tables."""

from statistics import mean
from typing import Any

from mtut import config
from mtut.training.experiments import experiment_of
from mtut.training.reproduce import fingerprint, stored_rows

HEADINGS = {"map": "mAP", "ndcg": "NDCG", "map_probabilities": "mAP (prob.)", "ndcg_probabilities": "NDCG (prob.)"}
HEADINGS |= {"remeshed_accuracy": "remeshed", "by_face": "by face", "by_area": "by area", "soft_edge": "soft edge"}


def summary(name: str, preset: str | None = None, check: bool = True) -> str:
    """An experiment's stored figures. With `check`, STALE marks a recipe or preprocessing that has changed."""
    experiment = experiment_of(name)
    found = {row["label"]: row for row in stored_rows(name, preset)}
    also = () if experiment.compared else experiment.also
    table = [["", "ours (%)", "published", *(HEADINGS[key] for key in also), "split", "meshes", "seeds", "s a run"]]
    for row in experiment.rows:
        if not (result := found.get(row.label)):
            table.append([row.label, "not run", str(row.published or "")])
            continue
        runs, figure = result["runs"], f"{100 * result['accuracy']:.2f}"
        figure += "" if result["std"] is None else f" ± {100 * result['std']:.2f}"
        figure += " STALE" * (check and result["fingerprint"] != fingerprint(row, preset))
        others = (f"{100 * mean(run[key] for run in runs):.2f}" for key in also)
        facts = runs[0]["split"], runs[0]["meshes"], len(runs), round(mean(run["seconds"] for run in runs))
        table.append([row.label, figure, str(row.published or ""), *others, *map(str, facts)])
    complete = all(row.label in found and row.published for row in experiment.rows)
    if complete and len({row.data for row in experiment.rows}) > 1:
        means = (mean(row[key] for row in found.values()) for key in ("accuracy", "published_percent"))
        table.append(["mean", f"{100 * next(means):.2f}", f"{next(means):.2f}"])
    tables = [table]
    if experiment.compared:
        tables += [_comparison(row, (experiment.metric, *experiment.also)) for row in found.values()]
    return "\n\n".join([f"`{name}`: {experiment.title} ({config.preset(preset)})", *map(markdown, tables)]) + "\n"


def pooled(row: dict[str, Any], metric: str) -> dict[str, tuple[float, float, float]]:
    """For each method beside a stored mixture: its score, the mixture's gain and that gain's standard error.

    All are in percent, and means over the seeds, which count as independent.
    """
    runs, result = [run["comparison"] for run in row["runs"]], {}
    for method in runs[0]:
        score, gain, error = ([100 * run[method][metric][key] for run in runs] for key in ("score", "gain", "error"))
        result[method] = mean(score), mean(gain), sum(each**2 for each in error) ** 0.5 / len(runs)
    return result


def _comparison(row: dict[str, Any], metrics: tuple[str, ...]) -> list[list[str]]:
    columns = [pooled(row, metric) for metric in metrics]
    table = [[row["label"], *(cell for metric in metrics for cell in (HEADINGS.get(metric, metric), "MME's gain"))]]
    for method in columns[0]:
        table.append([method])
        for score, gain, error in (column[method] for column in columns):
            table[-1] += [f"{score:.2f}", "" if method == "mixture" else f"{gain:+.2f} ± {error:.2f}"]
    return table


def markdown(table: list[list[str]]) -> str:
    table = [cells + [""] * (len(table[0]) - len(cells)) for cells in table]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    table.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, cells, widths)) + " |" for cells in table)
