"""Write a prediction as a coloured PLY, a label file and a picture."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from mtut import MtutError
from mtut.mesh import read
from mtut.mesh.io.ply import coloured_ply
from mtut.plot.viewer import label_colours, show
from mtut.storage import staged, write_bytes

UNFAMILIAR = "unlike any training mesh"


class Exporter:
    """Writes into one folder. It never replaces one of the `inputs`, and anything else only with `overwrite`."""

    def __init__(self, folder: str | Path, inputs: Collection[Path], classes: list[str], overwrite: bool) -> None:
        self.folder, self.classes, self.overwrite = Path(folder).expanduser(), classes, overwrite
        self.folder.mkdir(parents=True, exist_ok=True)
        self.taken = {str(path.resolve()).casefold() for path in inputs}

    def write(self, result: dict[str, Any]) -> list[str]:
        """The three files for one result of `Run.predict`."""
        mesh, segmented = read(result["file"]), "labels" in result
        ply, text, picture = files = self._files(Path(result["file"]), ".faces.txt" if segmented else ".txt")
        title = UNFAMILIAR if result["unfamiliar"] else ""
        if segmented:
            labels, lines = np.array(result["labels"]), [self.classes[number] for number in result["labels"]]
        else:
            labels = np.full(len(mesh.stand_in), -1 if title else self.classes.index(result["label"]))
            lines, title = [title or result["label"]], title or "{label} ({confidence:.0%})".format(**result)
        colours = np.where(labels[:, None] < 0, 0.8, label_colours(labels))
        write_bytes(ply, coloured_ply(mesh, np.rint(255 * colours).astype(np.uint8)))
        write_bytes(text, "\n".join([*lines, ""]).encode())
        figure = Figure(figsize=(8, 4.5), layout="constrained")
        for ax, turn in zip(figure.subplots(1, 2), (25, 205), strict=True):  # from the front, and from behind
            options: dict[str, Any] = {"names": self.classes, "view": (turn, 15), "key": segmented and turn < 90}
            show(mesh, labels[mesh.origin], "faces", ax=ax, **options)
        figure.suptitle(title, parse_math=False)
        with staged(picture) as draft:
            figure.savefig(draft)
        return list(map(str, files))

    def _files(self, source: Path, text: str) -> list[Path]:
        """A second mesh of the same name gets a number."""
        stem, number = f"{source.stem}_predicted", 1
        while (key := str((self.folder / f"{stem}.ply").resolve()).casefold()) in self.taken:
            stem, number = f"{source.stem}_predicted_{number + 1}", number + 1
        self.taken.add(key)
        files = [self.folder / (stem + ending) for ending in (".ply", text, ".png")]
        if not self.overwrite and (existing := next(filter(Path.exists, files), None)):
            raise MtutError(f"{source}: {existing} exists; choose another folder, or pass --overwrite")
        return files
