"""Write each prediction as a coloured PLY, a label file and a picture, and list them all in a CSV."""

import csv
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from mtut import MtutError, option
from mtut.mesh import Mesh
from mtut.mesh.io.ply import labelled_ply
from mtut.plot.viewer import label_colours, png_bytes, show
from mtut.storage import csv_bytes, write_bytes, write_files

INDEX, COLUMNS = "predictions.csv", ("file", "label", "confidence", "unfamiliar", "ply", "labels", "picture", "error")


class Exporter:
    """Writes into one folder. It never replaces one of the `inputs`, and anything else only with `overwrite`."""

    def __init__(self, folder: str | Path, inputs: Collection[Path], overwrite: bool) -> None:
        self.folder, self.overwrite = Path(folder).expanduser(), overwrite
        self.folder.mkdir(parents=True, exist_ok=True)
        self.taken = {_path_key(path) for path in inputs}
        self.rows: list[dict[str, Any]] = []
        self._listed_before()

    def write(self, result: dict, mesh: Mesh, probabilities: np.ndarray, classes: list[str], title: str) -> None:
        """Write the three files for the unrepaired `mesh` of one result, and add their paths to it as "written"."""
        on, labels, segmented = result.get("on", "faces"), probabilities.argmax(axis=1), "parts" in result
        files = self._claim_files(Path(result["file"]), f".{on}.txt" if segmented else ".txt")
        lines, confidence = [classes[label] for label in labels], probabilities.max(axis=1)
        if not segmented:
            lines = [title] if result["unfamiliar"] else lines
            labels = np.full(len(mesh.stand_in), -1 if result["unfamiliar"] else labels[0])
            confidence = np.full(len(labels), result["confidence"])
        colours = np.rint(255 * np.where(labels[:, None] < 0, 0.8, label_colours(labels)))

        figure = Figure(figsize=(8, 4.5), layout="constrained")
        drawn = labels[mesh.origin if on == "faces" else mesh.faces[:, 0]]
        for ax, azimuth in zip(figure.subplots(1, 2), (25, 205), strict=True):
            show(mesh, drawn, "faces", names=classes, key=segmented and azimuth == 25, view=(azimuth, 15), ax=ax)
        figure.suptitle(title, parse_math=False)
        ply, text = labelled_ply(mesh, on, colours, labels, confidence), "\n".join([*lines, ""]).encode()
        write_files(dict(zip(files, (ply, text, png_bytes(figure)), strict=True)))
        result["written"] = [str(file) for file in files]
        outputs = dict(zip(("ply", "labels", "picture"), (file.name for file in files), strict=True))
        self.rows.append(result | {"confidence": float(confidence.mean())} | outputs)

    def write_index(self) -> None:
        """List the `rows`, after those of earlier calls whose files have not been replaced."""
        new = [{column: row.get(column) for column in COLUMNS} for row in self.rows]
        plys = {row["ply"] for row in new}
        kept = [row for row in self._listed_before() if row["ply"] and row["ply"] not in plys]
        write_bytes(self.folder / INDEX, csv_bytes(kept + new))

    def _listed_before(self) -> list[dict[str, Any]]:
        index = self.folder / INDEX
        lines = index.read_text("utf-8-sig", "replace").splitlines(keepends=True) if index.exists() else []
        reader = csv.DictReader(lines)
        if tuple(reader.fieldnames or COLUMNS) == COLUMNS:
            return [row | {"confidence": float(row["confidence"] or 0)} for row in reader]
        if not self.overwrite:
            raise MtutError(f"{index} exists, and is not mtut's; choose another folder, or pass {option('overwrite')}")
        return []

    def _claim_files(self, source: Path, ending: str) -> list[Path]:
        """The three paths to write. A second mesh of the same name gets a number."""
        stem, number = f"{source.stem}_predicted", 1
        while _path_key(self.folder / f"{stem}.ply") in self.taken:
            number += 1
            stem = f"{source.stem}_predicted_{number}"
        files = [self.folder / (stem + suffix) for suffix in (".ply", ending, ".png")]
        self.taken.add(_path_key(files[0]))
        other_kind = {self.folder / f"{stem}.{on}.txt" for on in ("faces", "vertices")} - {files[1]}
        for file in filter(Path.exists, [*files, *other_kind]):
            if not self.overwrite:
                raise MtutError(f"{source}: {file} exists; choose another folder, or pass {option('overwrite')}")
            if file in other_kind:  # it would no longer match the PLY
                file.unlink()
        return files


def _path_key(path: Path) -> str:
    """Equal for two paths that may name one file, as on a file system that ignores case."""
    return str(path.resolve()).casefold()
