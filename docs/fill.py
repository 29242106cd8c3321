"""`make docs`: rewrite each generated table of the README and the docs from data/results/ and the shipped runs."""

import json
import re
from pathlib import Path

from mtut.reproduce import report, tables
from mtut.reproduce.fingerprint import Fingerprints
from mtut.training.run import METRICS, RECORD, SHIPPED

FINGERPRINTS = Fingerprints("laptop")
ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"(<!-- table: (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)


def shipped():
    table = [["Name", "Experts", "Test accuracy (%)", "Test meshes"]]
    for folder in sorted(SHIPPED.iterdir()):
        record, metrics = (json.loads((folder / name).read_bytes()) for name in (RECORD, METRICS))
        experts = ", ".join(expert["model"] for expert in record.get("experts", ()))
        score = f"{100 * metrics['accuracy']:.1f} {metrics['metric'].removeprefix('accuracy ')}"
        table.append([f"`{folder.name}`", experts, score, str(metrics["meshes"])])
    return tables.markdown(table)


def filled(text):
    makers = {"headline": report.headline, "verdicts": report.verdicts_table, "shipped": shipped}

    def block(match):
        table = makers[match[2]]() if match[2] in makers else tables.summary(match[2], "laptop", FINGERPRINTS)
        return f"{match[1]}\n{table.strip()}\n\n{match[3]}"

    return BLOCK.sub(block, text)


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(filled(page.read_text(encoding="utf-8")), encoding="utf-8")
