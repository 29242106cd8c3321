"""`make docs`: rewrite each generated table of the README and the docs from data/results/ and the shipped runs."""

import json
import re
from pathlib import Path
from statistics import mean

from mtut.reproduce import report, tables
from mtut.reproduce.claims import published_figure
from mtut.reproduce.experiments import experiment_of
from mtut.reproduce.fingerprint import Fingerprints
from mtut.reproduce.results import gain_on_best_expert, scores, stored_rows
from mtut.training.run import METRICS, RECORD, SHIPPED

FINGERPRINTS = Fingerprints("laptop")
ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"(<!-- table: (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)


def headline() -> str:
    """The README's table."""
    simplified = "simplified meshes, which are easier"
    small = "Small experts with extra input features"
    lines = [
        _network_line("HMC", "SHREC11, 16/4", "hmc-shrec11", "Our own features and recipe; not blind"),
        _network_line(
            "NGD-Transformer", "COSEG aliens / chairs / vases", "ngd-coseg", f"**Not comparable:** {simplified}"
        ),
        _network_line(
            "NGD-Transformer", "Labeled PSB, mean of 19", "ngd-psb", "**Not comparable:** our own split", True
        ),
        _network_line(
            "NGD-Transformer", "ModelNet10", "ngd-modelnet10", "**Not comparable:** a coarse copy, less 72 meshes"
        ),
        _network_line("MeshWalker / MeshCNN / PD-MeshNet / AttWalk", "SHREC11, 10/10", "experts-shrec11-10", small),
        _mixture_line("SHREC11, 10/10", "mme-shrec11-10", small),
        _mixture_line("Cubes", "mme-cubes", f"{small}; our default training, on held-out meshes; not blind"),
        _mixture_line("Human Body, by face", "mme-human", "**Not comparable:** simplified meshes, and other experts"),
        _mixture_line(
            "`mixed`", "mme-mixed", "Our own task, built to show routing; an entropy term and another reward"
        ),
    ]
    return tables.markdown([["Model", "Data", "Ours (%)", "Published (%)", "How ours differs"], *lines])


def _network_line(model: str, data: str, name: str, differences: str, average: bool = False) -> list[str]:
    """Our figures and the published ones, for the experiment's rows that have both."""
    theirs = {label: figure for label in stored_rows(name, "laptop") if (figure := published_figure(name, label))}
    columns = [[100 * stored_rows(name, "laptop")[label]["accuracy"] for label in theirs], list(theirs.values())]
    if average:
        columns = [[mean(column)] for column in columns]
    return [model, data, *(" / ".join(f"{figure:.1f}" for figure in column) for column in columns), differences]


def _mixture_line(data: str, name: str, differences: str) -> list[str]:
    """The paper's chooser, which asks one expert."""
    label, metric = experiment_of(name).rows[0].label, experiment_of(name).metric
    runs, published = report.runs_of(name, label), published_figure(name, label)
    ours, gain = scores(runs, metric).mean(), gain_on_best_expert(runs, metric)
    return ["MME", data, f"{ours:.1f}; {gain:+.1f} on its best expert", f"{published or ''}", differences]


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
