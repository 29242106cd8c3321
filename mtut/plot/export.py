"""Write a prediction as a coloured PLY, a label file and a picture."""

from collections.abc import Collection
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from mtut import MtutError
from mtut.mesh import read
from mtut.mesh.io.ply import coloured_ply
from mtut.plot.viewer import label_colours, show
from mtut.storage import atomic_path, write_bytes


class Exporter:
    """Writes into one folder. It never replaces one of the `inputs`, and anything else only with `overwrite`."""

    def __init__(self, folder: str | Path, inputs: Collection[Path], overwrite: bool) -> None:
        self.folder, self.overwrite = Path(folder).expanduser(), overwrite
        self.folder.mkdir(parents=True, exist_ok=True)
        self.taken = {_path_key(path) for path in inputs}

    def write(
        self,
        source: str,
        labels: int | list[int],
        lines: list[str],
        title: str,
        ending: str = ".txt",
        legend: list[str] | None = None,
    ) -> list[str]:
        """Write the three files for the mesh in `source`, and return their paths.

        Args:
            labels: A class number for each face of the file, or one for all of them. -1 is drawn grey.
            lines: The content of the label file, whose name has this `ending`.
            legend: The class names, if the picture should list them.
        """
        mesh = read(source)
        ply, text, picture = files = self._claim_files(Path(source), ending)
        on_faces = np.broadcast_to(labels, len(mesh.stand_in))
        colours = np.where(on_faces[:, None] < 0, 0.8, label_colours(on_faces))
        write_bytes(ply, coloured_ply(mesh, np.rint(255 * colours).astype(np.uint8)))
        write_bytes(text, "\n".join([*lines, ""]).encode())

        figure = Figure(figsize=(8, 4.5), layout="constrained")
        front, back = figure.subplots(1, 2)
        show(mesh, on_faces[mesh.origin], "faces", names=legend, key=bool(legend), view=(25, 15), ax=front)
        show(mesh, on_faces[mesh.origin], "faces", key=False, view=(205, 15), ax=back)
        figure.suptitle(title, parse_math=False)
        with atomic_path(picture) as draft:
            figure.savefig(draft)
        return [str(file) for file in files]

    def _claim_files(self, source: Path, ending: str) -> list[Path]:
        """The three paths to write. A second mesh of the same name gets a number."""
        stem, number = f"{source.stem}_predicted", 1
        while _path_key(self.folder / f"{stem}.ply") in self.taken:
            number += 1
            stem = f"{source.stem}_predicted_{number}"
        files = [self.folder / (stem + suffix) for suffix in (".ply", ending, ".png")]
        self.taken.add(_path_key(files[0]))
        for file in files:
            if file.exists() and not self.overwrite:
                raise MtutError(f"{source}: {file} exists; choose another folder, or pass --overwrite")
        return files


def _path_key(path: Path) -> str:
    """Equal for two paths that may name one file, as on a file system that ignores case."""
    return str(path.resolve()).casefold()
