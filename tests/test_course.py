"""The notebooks as stored, the assignments, and the docs."""

import os
import re
import runpy
import shlex
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import nbformat
import pytest
from hatchling.builders.wheel import WheelBuilder
from nbconvert import HTMLExporter

from mtut.cli import app
from mtut.reproduce.experiments import EXPERIMENTS
from mtut.reproduce.results import stored

ROOT = Path(__file__).parents[1]
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))
PAGES = [ROOT / "README.md", ROOT / "data/README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_shows_its_pictures_with_no_kernel_or_widgets(path):
    notebook = nbformat.read(path, as_version=4)
    assert notebook.metadata.kernelspec.name == "python3" and path.stat().st_size < 1.5e6
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    page = HTMLExporter(template_name="basic").from_notebook_node(notebook)[0]
    drawing = sum(bool(re.search(r"\bshow\(", cell.source)) and not cell.source.startswith("def") for cell in cells)
    assert page.count("data:image/png") >= max(drawing, 3) and "widget-view" not in page


@pytest.mark.parametrize("name", ["hmc", "ngd", "mme"])
def test_an_assignment_fails_as_handed_out_and_passes_when_solved(name):
    mark = runpy.run_path(str(ROOT / "assignments/check.py"))["mark"]
    assert (mark(name), mark(name, ROOT / f"assignments/solutions/{name}.py")) == (0, 3)


def test_the_readme_and_the_docs_hold_the_stored_figures():
    fill = runpy.run_path(str(ROOT / "docs/fill.py"))
    texts = [page.read_text(encoding="utf-8") for page in PAGES]
    assert [fill["filled"](text) for text in texts] == texts, "run `make docs`"
    blocks = {match[2] for text in texts for match in fill["BLOCK"].finditer(text)}
    assert blocks == {*EXPERIMENTS, "headline", "verdicts", "shipped"}


@pytest.mark.parametrize("path", [*PAGES, *NOTEBOOKS], ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_links_lead_somewhere(path):
    text = path.read_text(encoding="utf-8")
    if path.suffix == ".ipynb":
        text = "\n".join(cell.source for cell in nbformat.reads(text, 4).cells if cell.cell_type == "markdown")
    for target, heading in re.findall(r"\]\(((?!http)[\w./-]+\.\w+|)(?:#([\w-]+))?\)", text):
        file = path.parent / target if target else path
        assert file.exists(), target
        if heading:
            titles = re.findall(r"(?m)^#+ (.*)", file.read_text(encoding="utf-8"))
            assert heading in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


def test_the_docs_commands_and_code_run_as_written(tmp_path, monkeypatch, toy):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").symlink_to(os.environ["MTUT_DATA"])
    ran = 0
    for page in PAGES:
        for language, code in re.findall(r"(?ms)^```(sh|python)\n(.*?)^```", page.read_text(encoding="utf-8")):
            if language == "python":
                exec(code, {"__name__": "docs"})
            for line in code.splitlines():
                if line.startswith("mtut "):
                    assert not app(shlex.split(line, comments=True)[1:], standalone_mode=False), line
                    ran += 1
    assert ran >= 10


def test_no_dependency_needs_a_compiler():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    wanted = [*project["dependencies"], *sum(project["optional-dependencies"].values(), [])]
    assert not [name for name in wanted if re.match(r"torch.(scatter|sparse|cluster)|pymesh|topomodelx", name)]


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_has_the_current_set_up_cell(path):
    script = runpy.run_path(str(ROOT / "notebooks/set_up.py"))
    current = script["with_set_up"](nbformat.read(path, as_version=4), script["repository"]())
    assert nbformat.read(path, as_version=4) == current, "run `make docs`"


def test_a_wheel_has_the_stored_results_and_the_shipped_weights(tmp_path):
    with zipfile.ZipFile(next(WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"]))) as wheel:
        wheel.extractall(tmp_path / "site")
    assert len(list(tmp_path.glob("site/mtut/pretrained/*/weights.safetensors"))) == 13
    command = [sys.executable, "-m", "mtut", "reproduce", "--list", "hmc-shrec11", "--preset", "laptop"]
    outside = subprocess.check_output(
        command, cwd=tmp_path / "site", encoding="utf-8", env=os.environ | {"PYTHONUTF8": "1"}
    )
    assert f"{100 * stored('hmc-shrec11', 'laptop')['rows'][0]['accuracy']:.2f}" in outside
