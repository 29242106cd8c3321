"""`make docs`: write each notebook's set-up cell, with the repository's address from pyproject.toml."""

import json
import tomllib
from pathlib import Path

import nbformat

ROOT = Path(__file__).parents[1]
HEADING = "# Set-up, for Colab and the like. It does nothing where the course is installed."
CELL = """{heading}
from importlib.util import find_spec

REPOSITORY = {repository}
if not find_spec("mtut"):
    address = REPOSITORY or input("The git address of mtut: ")
    get_ipython().run_line_magic("pip", f'install --quiet "git+{{address}}"')"""
# What pip is given for each library that mtut does not bring. topomodelx imports toponetx.
LIBRARIES = {"pandas": "pandas", "toponetx": "toponetx", "topomodelx": "--no-deps topomodelx==0.0.1"}


def with_set_up(notebook: nbformat.NotebookNode, repository: str) -> nbformat.NotebookNode:
    """The notebook with the cell after its title."""
    if notebook.cells[1].source.startswith(HEADING):
        del notebook.cells[1]
    code = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "code")
    code = code.replace("from topomodelx", "import toponetx, import topomodelx")
    source = CELL.format(heading=HEADING, repository=json.dumps(repository))
    for name, arguments in LIBRARIES.items():
        if f"import {name}" in code:
            source += (
                f'\nif not find_spec("{name}"):\n    get_ipython().run_line_magic("pip", "install --quiet {arguments}")'
            )
    notebook.cells.insert(1, nbformat.v4.new_code_cell(source, id="set-up"))
    for count, cell in enumerate((cell for cell in notebook.cells if cell.cell_type == "code"), 1):
        for numbered in [cell, *(output for output in cell.outputs if "execution_count" in output)]:
            numbered.execution_count = count
    return notebook


def repository() -> str:
    return tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["mtut"]["repository"]


if __name__ == "__main__":
    for path in ROOT.glob("notebooks/*.ipynb"):
        nbformat.write(with_set_up(nbformat.read(path, as_version=4), repository()), path)
