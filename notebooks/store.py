"""Run the course as readers do (laptop preset, real data) and store its outputs. Arguments pick notebooks."""

import base64
import io
import os
import sys
import time
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from PIL import Image

from mtut.course import TOY_NOTICE


def shrunk(png: str) -> str:
    """The picture on a palette of 256 colours, at about a third of the size."""
    picture = Image.open(io.BytesIO(base64.b64decode(png))).convert("RGB")
    picture.quantize(method=Image.Quantize.MAXCOVERAGE, kmeans=200).save(file := io.BytesIO(), "png", optimize=True)
    return base64.b64encode(file.getvalue()).decode()


def store(path: Path) -> None:
    notebook, started = nbformat.read(path, as_version=4), time.perf_counter()
    folder = {"metadata": {"path": path.parent}}
    NotebookClient(
        notebook, resources=folder, store_widget_state=False, record_timing=False, coalesce_streams=True
    ).execute()
    for cell in notebook.cells:
        if cell.cell_type == "code":  # a live view is dead without its kernel, or large; its static picture stays
            cell.outputs = [output for output in cell.outputs if "live" not in output.get("metadata", {})]
            for output in cell.outputs:
                if "image/png" in output.get("data", {}):
                    output.data["image/png"] = shrunk(output.data["image/png"])
                if TOY_NOTICE in output.get("data", {}).get("text/markdown", ""):
                    sys.exit(f"{path.name}: not stored, because its real data is missing")
                if output.get("name") == "stderr":
                    sys.exit(f"{path.name}: not stored, because it warns: {output.text}")
    nbformat.write(notebook, path)
    print(f"{path.name}: {time.perf_counter() - started:.0f} s, {path.stat().st_size / 1e6:.2f} MB")


if __name__ == "__main__":
    os.environ.update(MTUT_PRESET="laptop", TQDM_DISABLE="1")
    for path in sorted(Path(__file__).parent.glob("*.ipynb")):
        if path.name.startswith(tuple(sys.argv[1:]) or ""):
            store(path)
