"""Stored results as Markdown tables."""

from statistics import mean
from typing import Any

from mtut import config
from mtut.reproduce.experiments import experiment_of
from mtut.reproduce.fingerprint import Fingerprints
from mtut.reproduce.results import stored_rows

HEADINGS = {"map": "mAP", "ndcg": "NDCG", "map_probabilities": "mAP (prob.)", "ndcg_probabilities": "NDCG (prob.)"}
HEADINGS |= {"remeshed_accuracy": "remeshed", "by_face": "by face", "by_area": "by area", "soft_edge": "soft edge"}


def summary(name: str, preset: str | None = None, fingerprints: Fingerprints | None = None) -> str:
    """An experiment's stored figures. If `fingerprints` are given, a row that does not match them says STALE."""
    experiment, results = experiment_of(name), stored_rows(name, preset)
    also = () if experiment.compared else experiment.also
    table = [["", "ours (%)", "published", *(HEADINGS[key] for key in also), "split", "meshes", "seeds", "s a run"]]
    for row in experiment.rows:
        if row.label not in results:
            table.append([row.label, "not run", str(row.published or "")])
            continue
        result = results[row.label]
        runs, figure = result["runs"], f"{100 * result['accuracy']:.2f}"
        if result["std"] is not None:
            figure += f" ± {100 * result['std']:.2f}"
        if fingerprints and not fingerprints.is_current(row, result):
            figure += " STALE"
        others = (f"{100 * mean(run[key] for run in runs):.2f}" for key in also)
        facts = runs[0]["split"], runs[0]["meshes"], len(runs), round(mean(run["seconds"] for run in runs))
        table.append([row.label, figure, str(row.published or ""), *others, *map(str, facts)])

    is_complete = all(row.label in results and row.published for row in experiment.rows)
    if is_complete and len({row.data for row in experiment.rows}) > 1:
        ours = 100 * mean(results[row.label]["accuracy"] for row in experiment.rows)
        theirs = mean(row.published or 0 for row in experiment.rows)
        table.append(["mean", f"{ours:.2f}", f"{theirs:.2f}"])
    tables = [table]
    if experiment.compared:
        tables += [_comparison(result, (experiment.metric, *experiment.also)) for result in results.values()]
    return "\n\n".join([f"`{name}`: {experiment.title} ({config.preset(preset)})", *map(markdown, tables)]) + "\n"


def pooled(row: dict[str, Any], metric: str) -> dict[str, tuple[float, float, float]]:
    """For each method beside a stored mixture: its score, the mixture's gain and that gain's standard error.

    All are in percent, and are means over the seeds, which count as independent.
    """
    runs, result = [run["comparison"] for run in row["runs"]], {}
    for method in runs[0]:
        scores, gains, errors = ([100 * run[method][metric][key] for run in runs] for key in ("score", "gain", "error"))
        result[method] = mean(scores), mean(gains), sum(error**2 for error in errors) ** 0.5 / len(runs)
    return result


def markdown(table: list[list[str]]) -> str:
    """The first row is the heading. Short rows are padded."""
    table = [cells + [""] * (len(table[0]) - len(cells)) for cells in table]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    table.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, cells, widths)) + " |" for cells in table)


def _comparison(row: dict[str, Any], metrics: tuple[str, ...]) -> list[list[str]]:
    columns = [pooled(row, metric) for metric in metrics]
    table = [[row["label"], *(cell for metric in metrics for cell in (HEADINGS.get(metric, metric), "MME's gain"))]]
    for method in columns[0]:
        cells = [method]
        for score, gain, error in (column[method] for column in columns):
            cells += [f"{score:.2f}", "" if method == "mixture" else f"{gain:+.2f} ± {error:.2f}"]
        table.append(cells)
    return table
