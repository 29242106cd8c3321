"""The set `mixed`: SHREC11's figures beside ModelNet10's furniture. It is built to give a gate something to do.

Furniture stands upright and is told apart by its overall form. Figures lie in any pose, and are told apart by their
local shape. So a network that is good at one half is often poor at the other.
"""

import csv
from contextlib import suppress
from pathlib import Path

from mtut import config
from mtut.datasets.download import Archive, Unavailable, ensure_unpacked
from mtut.mesh import load, normalise, write_obj
from mtut.mesh.remesh import remesh, watertight
from mtut.progress import progress
from mtut.storage import atomic_path

LISTING = Path(__file__).with_suffix(".csv")  # each mesh's archive, its path in there, and its split
FACES = 500  # as in SHREC11
SMALL_FILES = Archive("ModelNet10_subset", [], 1269)  # a mirror may hold this part of ModelNet10 in place of all of it


def mixed_folder(figures: Archive, furniture: Archive) -> Path:
    """The set as OBJ files, built on first use. Furniture is made watertight, and remeshed to the figures' size."""
    folder = config.data_folder() / "mixed"
    if folder.exists():
        return folder
    roots = {figures.name: ensure_unpacked(figures)}
    if config.mirror():
        with suppress(Unavailable):
            roots[furniture.name] = ensure_unpacked(SMALL_FILES)
    if furniture.name not in roots:
        roots[furniture.name] = ensure_unpacked(furniture)
    with atomic_path(folder) as draft:
        for row in progress(list(csv.DictReader(LISTING.read_text().splitlines())), "building mixed"):
            file = Path(row["file"])
            mesh = normalise(load(roots[row["archive"]] / file))
            if row["archive"] == furniture.name:
                mesh = normalise(remesh(watertight(mesh), FACES, even=True))
            target = draft / file.parts[0] / row["split"] / f"{file.stem}.obj"
            target.parent.mkdir(parents=True, exist_ok=True)
            write_obj(target, mesh)
    return folder
