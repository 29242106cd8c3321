"""Data sets whose meshes are labelled part by part, in MeshCNN's layout or in Labeled PSB's."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from mtut import MtutError
from mtut.datasets.dataset import Example
from mtut.mesh import Mesh, read
from mtut.mesh.files import blaming


@dataclass(frozen=True)
class Truth:
    """A file's part labels. They count from 0 in the data set's `classes`; -1 is unlabelled."""

    mesh: Mesh  # as in the file, unrepaired
    faces: np.ndarray  # (file faces,)
    edges: np.ndarray | None = None  # (E,) in the order of `mesh.edges`
    soft_edges: np.ndarray | None = None  # (E, C) whether each label is acceptable


@dataclass(frozen=True)
class PartsExample(Example):
    """A mesh with a label file. Its own `label` is empty."""

    label_file: Path
    classes: tuple[str, ...]

    @cached_property
    def truth(self) -> Truth:
        mesh = read(self.path)
        with blaming(self.label_file):
            try:
                return (_edge_labels if self.label_file.suffix == ".eseg" else _face_lists)(self, mesh)
            except MtutError:
                raise
            except ValueError as error:
                raise MtutError(f"not a label file ({error})") from error


def label_file(mesh: Path) -> Path | None:
    """`../seg/NAME.eseg` or `NAME_labels.txt`, if the mesh has either."""
    places = [mesh.parent.parent / "seg" / f"{mesh.stem}.eseg", mesh.with_name(f"{mesh.stem}_labels.txt")]
    return next((place for place in places if place.exists()), None)


def parts_examples(files: list[Path], names: tuple[str, ...] | None = None) -> list[PartsExample]:
    """An example for each mesh file. Numbered parts are called `names`, or else "part 1" and so on."""
    labelled = {}
    for path in files:
        if not (found := label_file(path)):
            raise MtutError(f"{path}: other meshes have part labels, but there is no label file for this one")
        labelled[path] = found
    if len({file.suffix for file in labelled.values()}) > 1:
        raise MtutError(f"{files[0].parent}: some meshes have .eseg labels and some _labels.txt; keep one kind")
    words = {word for file in labelled.values() for word in _part_names(file)}
    if found and found.suffix == ".eseg":
        names = names or tuple(f"part {number + 1}" for number in range(max(map(int, words))))
    return [PartsExample(path, "", file, names or tuple(sorted(words))) for path, file in labelled.items()]


def _lines(file: Path) -> list[str]:
    return [line.strip() for line in file.read_text(encoding="utf-8-sig", errors="replace").splitlines()]


def _lists(file: Path) -> list[tuple[str, list[str]]]:
    """Each part's name, with the face numbers on the lines after it."""
    lists: list[tuple[str, list[str]]] = []
    for line in filter(None, _lines(file)):
        if not line.replace(" ", "").replace("\t", "").isdigit():
            lists.append((line, []))
        elif lists:
            lists[-1][1].extend(line.split())
        else:
            raise MtutError(f"{file}: the first line must be a part's name, and the next its face numbers")
    return lists


def _part_names(file: Path) -> set[str]:
    if file.suffix != ".eseg":
        return {name for name, _ in _lists(file)}
    words = set(_lines(file)) - {""}
    if not words or not all(word.isdigit() and 0 < int(word) <= 1000 for word in words):
        raise MtutError(f"{file}: every line must be one part number, from 1 to 1000")
    return words


def _face_lists(example: PartsExample, mesh: Mesh) -> Truth:
    labels = np.full(len(mesh.stand_in), -1)
    for name, numbers in _lists(example.label_file):
        faces = np.array(numbers, dtype=np.int64) - 1
        if len(outside := faces[(faces < 0) | (faces >= len(labels))]):
            raise MtutError(f"it labels face {outside[0] + 1}, but the mesh's faces are 1 to {len(labels)}")
        labels[faces] = example.classes.index(name)
    if (labels < 0).all():
        raise MtutError("no face is labelled")
    return Truth(mesh, labels)


def _edge_labels(example: PartsExample, mesh: Mesh) -> Truth:
    """The file numbers edges as they first appear in the faces. A face takes the majority of its three."""
    file = example.label_file
    line_of_edge = np.unique(mesh.face_edges, return_index=True)[1].argsort().argsort()

    def on_edges(rows: np.ndarray) -> np.ndarray:
        if len(rows) != len(mesh.edges):
            raise MtutError(f"{len(rows)} labels for the {len(mesh.edges)} edges of {example.path.name}")
        return rows[line_of_edge]

    edges = on_edges(np.loadtxt(_lines(file), dtype=np.int64, ndmin=1) - 1)
    a, b, c = edges[mesh.face_edges.T]
    soft_file = file.parent.parent / "sseg" / f"{file.stem}.seseg"
    soft = on_edges(np.loadtxt(_lines(soft_file), ndmin=2) > 0) if soft_file.exists() else None
    return Truth(mesh, np.where(b == c, b, a)[mesh.stand_in], edges, soft)
