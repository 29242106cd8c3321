"""`make docs`: rewrite each generated table of the README and the docs from data/results/ and the shipped runs."""

import json
import re
from pathlib import Path
from statistics import mean

from mtut.reproduce import report, tables
from mtut.reproduce.experiments import experiment_of
from mtut.reproduce.fingerprint import Fingerprints
from mtut.reproduce.results import stored_rows
from mtut.reproduce.rows import PAPERS_EXPERTS
from mtut.training.comparison import CHOICE
from mtut.training.run import METRICS, RECORD, SHIPPED

FINGERPRINTS = Fingerprints("laptop")
ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"(<!-- table: (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)


def headline() -> str:
    """The README's table."""
    return tables.markdown(
        [
            ["Model", "Data", "Ours (%)", "Published (%)"],
            _network_line("HMC", "SHREC11, 16/4", "hmc-shrec11"),
            _network_line(
                "NGD-Transformer", "COSEG aliens / chairs / vases, by area; ours are simplified", "ngd-coseg"
            ),
            _network_line("NGD-Transformer", "Labeled PSB, mean of 19 categories, by area", "ngd-psb", average=True),
            _network_line("MeshWalker / MeshCNN / PD-MeshNet / AttWalk", "SHREC11, 10/10", "experts-shrec11-10"),
            _mixture_line("SHREC11, 10/10", "mme-shrec11-10"),
            _mixture_line("Cubes", "mme-cubes"),
            _mixture_line("Human Body, by face", "mme-human"),
        ]
    )


def _network_line(model: str, data: str, name: str, average: bool = False) -> list[str]:
    """Our figures and the published ones, for the experiment's rows that have both."""
    theirs = {row.label: row.published for row in experiment_of(name).rows if row.published}
    columns = [[100 * stored_rows(name, "laptop")[label]["accuracy"] for label in theirs], list(theirs.values())]
    if average:
        columns = [[mean(column)] for column in columns]
    return [model, data, *(" / ".join(f"{figure:.1f}" for figure in column) for column in columns)]


def _mixture_line(data: str, name: str) -> list[str]:
    experiment = experiment_of(name)
    row = next(row for row in experiment.rows if row.label == PAPERS_EXPERTS)
    methods = tables.pooled(stored_rows(name, "laptop")[row.label], experiment.metric)
    scores = {method: score for method, (score, _, _) in methods.items()}
    best = max(scores[f"{number}: {expert.model}"] for number, expert in enumerate(row.experts, 1))
    ours = f"{scores['mixture']:.1f}"
    if CHOICE in scores:
        ours = f"{scores[CHOICE]:.1f}; {ours} with a second opinion"
    return ["MME", f"{data}; its best expert has {best:.1f}", ours, f"{row.published:.1f}"]


def shipped():
    table = [["Name", "Experts", "Test accuracy (%)", "Test meshes"]]
    for folder in sorted(SHIPPED.iterdir()):
        record, metrics = (json.loads((folder / name).read_bytes()) for name in (RECORD, METRICS))
        experts = ", ".join(expert["model"] for expert in record.get("experts", ()))
        score = f"{100 * metrics['accuracy']:.1f} {metrics['metric'].removeprefix('accuracy ')}"
        table.append([f"`{folder.name}`", experts, score, str(metrics["meshes"])])
    return tables.markdown(table)


def filled(text):
    makers = {"headline": headline, "verdicts": report.verdicts_table, "shipped": shipped}

    def block(match):
        table = makers[match[2]]() if match[2] in makers else tables.summary(match[2], "laptop", FINGERPRINTS)
        return f"{match[1]}\n{table.strip()}\n\n{match[3]}"

    return BLOCK.sub(block, text)


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(filled(page.read_text(encoding="utf-8")), encoding="utf-8")
