"""Stored results as Markdown tables."""

from statistics import mean
from typing import Any

import numpy as np

from mtut import config
from mtut.reproduce.claims import published_figure
from mtut.reproduce.experiments import experiment_of
from mtut.reproduce.fingerprint import Fingerprints
from mtut.reproduce.results import over_seeds, scores, stored_rows

HEADINGS = {"map": "mAP", "ndcg": "NDCG", "map_probabilities": "mAP (prob.)", "ndcg_probabilities": "NDCG (prob.)"}
HEADINGS |= {"remeshed_accuracy": "remeshed", "by_face": "by face", "by_area": "by area", "soft_edge": "soft edge"}


def summary(name: str, preset: str | None = None, fingerprints: Fingerprints | None = None) -> str:
    """An experiment's stored figures. If `fingerprints` are given, a row that does not match them says STALE."""
    experiment, results = experiment_of(name), stored_rows(name, preset)
    also = () if experiment.compared else experiment.also
    published = {row.label: published_figure(name, row.label) for row in experiment.rows}
    lines, baseline = [], None
    for row in experiment.rows:
        baseline = row.label if row.label in experiment.baselines else baseline
        line = {"": row.label, "ours (%)": "not run", "published": str(published[row.label] or "")}
        lines.append(line)
        if row.label not in results:
            continue
        result = results[row.label]
        runs, line["ours (%)"] = result["runs"], f"{100 * result['accuracy']:.2f}"
        if result["std"] is not None:
            line["ours (%)"] += f" ± {100 * result['std']:.2f}"
        if fingerprints and not fingerprints.is_current(row, result):
            line["ours (%)"] += " STALE"
        if baseline in results and baseline != row.label:
            change = scores(runs, experiment.metric) - scores(results[baseline]["runs"], experiment.metric)
            line["change"] = f"{over_seeds(change):+.1f}"
        line |= {HEADINGS[key]: f"{100 * mean(run[key] for run in runs):.2f}" for key in also}
        if experiment.baselines and row.experts:
            second_half = [tenth.split() for run in runs for tenth in run["lambda_by_tenth"][-5:]]
            line["late λ"] = "{:.2f} ± {:.2f}".format(*np.array(second_half, float).mean(axis=0))
            shares = [max(run["chosen"]) / sum(run["chosen"]) for run in runs]
            line["busiest expert (%)"] = ", ".join(f"{100 * share:.0f}" for share in shares)
        line |= {"split": runs[0]["split"], "meshes": str(runs[0]["meshes"]), "seeds": str(len(runs))}
        line["s a run"] = str(round(mean(run["seconds"] for run in runs)))

    is_complete = all(row.label in results and published[row.label] for row in experiment.rows)
    if is_complete and len({row.data for row in experiment.rows}) > 1:
        ours = 100 * mean(results[row.label]["accuracy"] for row in experiment.rows)
        theirs = mean(filter(None, published.values()))
        lines.append({"": "mean", "ours (%)": f"{ours:.2f}", "published": f"{theirs:.2f}"})
    columns = [key for key in max(lines, key=len) if not key or any(line.get(key) for line in lines)]
    tables = [[columns, *([line.get(key, "") for key in columns] for line in lines)]]
    for result in results.values():
        if "comparison" in result["runs"][0]:
            tables.append(_comparison(result, (experiment.metric, *experiment.also)))
        if "by_class" in result["runs"][0]:
            tables.append(_routing(result))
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


def _routing(row: dict[str, Any]) -> list[list[str]]:
    """MME's Tables 8 and 9, over all the seeds: each class's most chosen expert, and every expert's accuracy on it."""
    experts = [method for method in row["runs"][0]["comparison"] if method[0].isdigit() and "," not in method]
    table = [["class", "most chosen", "share (%)", *(f"{expert}, before → after" for expert in experts)]]
    for label in row["runs"][0]["by_class"]:
        counts = np.sum([list(map(int, run["by_class"][label].split())) for run in row["runs"]], axis=0)
        chosen, before, after = 100 * counts.reshape(3, -1) / counts[: len(experts)].sum()
        changes = (f"{old:.0f} → {new:.0f}" for old, new in zip(before, after, strict=True))
        table.append([label, experts[chosen.argmax()], f"{chosen.max():.0f}", *changes])
    return [table[0], *sorted(table[1:], key=lambda cells: cells[1])]
