"""Data sets whose meshes are labelled part by part."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from mtut import MtutError, check_choice, option, prefix_errors
from mtut.datasets.dataset import Dataset, Example
from mtut.datasets.labels import MAX_PARTS, SOURCES, compose, label_key, read_labels, read_lines
from mtut.datasets.sheets import read_table
from mtut.mesh import MAX_FACES, Mesh, read
from mtut.progress import note, progress
from mtut.storage import digest

ENDINGS = ("_labels.txt", ".faces.txt", ".vertices.txt", ".seg", ".labels", ".txt")
RENAMING = "parts.csv"
DOUBTFUL = ("default", "none", "off")  # words for "unlabelled" that could well name a part


@dataclass(frozen=True)
class Truth:
    """A file's part labels. They count from 0 in the data set's `classes`; -1 is unlabelled."""

    mesh: Mesh  # as in the file, unrepaired
    faces: np.ndarray  # (file faces,)
    edges: np.ndarray | None = None  # (E,) in the order of `mesh.edges`
    soft_edges: np.ndarray | None = None  # (E, C) whether each label is acceptable
    vertices: np.ndarray | None = None  # (V,)


@dataclass(frozen=True)
class PartsExample(Example):
    """A mesh with part labels, which are in `label_file`: maybe the mesh's own. Its `label` is empty."""

    label_file: Path
    classes: tuple[str, ...]
    source: str = "files"  # one of `SOURCES`
    renamed: tuple[tuple[str, str], ...] = ()

    @cached_property
    def truth(self) -> Truth:
        mesh, renamed = read(self.path, MAX_FACES), dict(self.renamed)
        with prefix_errors(self.label_file):
            if self.label_file.suffix == ".eseg":
                return _edge_labels(self, mesh)
            found = read_labels(self.label_file, self.source)
            numbers = [self.classes.index(part) if part else -1 for part in found.parts(renamed)]
            faces, vertices = found.on_cells(mesh, numbers)
            if (faces < 0).all():
                raise MtutError("no face is labelled")
        return Truth(mesh, faces, vertices=vertices)

    @property
    def target(self) -> str:
        return digest(self.truth.faces.tobytes())


def benchmark_label_file(mesh: Path) -> Path | None:
    """`../seg/NAME.eseg` as in MeshCNN, or `NAME_labels.txt` as in Labeled PSB, if the mesh has either."""
    places = [mesh.parent.parent / "seg" / f"{mesh.stem}.eseg", mesh.with_name(f"{mesh.stem}_labels.txt")]
    return next(filter(Path.exists, places), None)


def label_file(mesh: Path) -> Path | None:
    """The first file with one of the `ENDINGS` that lies beside the mesh, or in a `labels` folder."""
    folders = mesh.parent, mesh.parent / "labels", mesh.parent.parent / "labels"
    places = (folder / (mesh.stem + ending) for folder in folders for ending in ENDINGS)
    return benchmark_label_file(mesh) or next(filter(Path.exists, places), None)


def parts_examples(
    meshes: list[Path],
    folder: Path,  # where a `parts.csv` may rename the labels, if `renaming`
    names: tuple[str, ...] | None = None,
    source: str | None = None,  # one of `SOURCES`; by default the one that the meshes have
    files: list[Path] | None = None,  # each mesh's label file, if they are not to be looked for
    renaming: bool = True,
) -> list[PartsExample] | None:
    """An example for each mesh, or None if they have no parts. Edge labels are `names`, or "part 1" and so on."""
    check_choice("labels", source or "files", SOURCES)
    found: Sequence[Path | None] = files or [label_file(mesh) for mesh in meshes]
    source = source or ("files" if any(found) else _source_in_meshes(meshes) or _source_in_meshes(meshes, DOUBTFUL))
    if not source:
        return None
    if source == "files" and not all(found):
        raise MtutError(f"{meshes[found.index(None)]}: there is no label file for this mesh")
    files = list(filter(None, found)) if source == "files" else meshes
    owner: dict[Path, Path] = {}
    for mesh, file in zip(meshes, files, strict=True):
        if owner.setdefault(file, mesh).parent != mesh.parent:  # one mesh in two formats may share its labels
            raise MtutError(f"{file}: it would label both {owner[file]} and {mesh}; rename one")
    if len({file.suffix == ".eseg" for file in files}) > 1:
        raise MtutError(f"{folder}: some meshes have .eseg labels and some not; keep one kind")
    renamed = _read_renaming(folder / RENAMING) if renaming else {}
    counts = _count_parts(files, source, renamed, folder / RENAMING)
    spelling: dict[str, str] = {}
    for word in counts:
        key = " ".join(sorted(word.casefold().split())) if source == "groups" else word.casefold()  # `g a b` is `g b a`
        if (first := spelling.setdefault(key, word)) != word:
            raise MtutError(f"{folder}: are {first!r} and {word!r} one part? Spell them alike, or say in {RENAMING}")
    if files[0].suffix == ".eseg":
        names = names or tuple(f"part {number + 1}" for number in range(max(map(int, counts))))
    elif len(counts) > MAX_PARTS or (len(files) > 2 and max(counts.values(), default=0) == 1):
        some = ", ".join(list(counts)[:4])
        raise MtutError(f"{folder}: the meshes do not share their parts' names ({some}, ...); match them in parts.csv")
    names = names or tuple(sorted(counts, key=int if all(map(str.isdecimal, counts)) else str))
    pairs = zip(meshes, files, strict=True)
    return [PartsExample(mesh, "", file, names, source, tuple(renamed.items())) for mesh, file in pairs]


def with_parts(data: Dataset, parts: list[PartsExample] | None) -> Dataset:
    """The set, as one to segment if its examples are `parts`."""
    return replace(data, classes=list(parts[0].classes), segment=True, labels=parts[0].source) if parts else data


def _count_parts(files: list[Path], source: str, renamed: dict[str, str], sheet: Path) -> Counter[str]:
    """How many of the files have each part."""
    counts: Counter[str] = Counter()
    met: dict[str, str] = {}  # each label, and its part
    for file in progress(files, "reading labels"):
        with prefix_errors(file):
            if file.suffix == ".eseg":
                words = _edge_words(file)
            else:
                labels = read_labels(file, source)
                words = labels.parts(renamed)
                met.update(zip(labels.names, words, strict=True))
        counts.update(set(words) - {""})
    for name, part in met.items():
        if not part and name.lower() in DOUBTFUL and name.lower() not in renamed:
            note(f"{name!r} counts as unlabelled; if it is a part, add the row {name},{name} to {sheet}")
    if unused := sorted(set(renamed) - set(map(label_key, met))):
        note(f"{sheet}: no mesh has the label in {len(unused)} of its rows, such as {', '.join(map(repr, unused[:5]))}")
    return counts


def _source_in_meshes(meshes: list[Path], also: Sequence[str] = ()) -> str | None:
    """What in the mesh files divides them into parts, counting the words in `also`. Properties come before colours."""
    sample, dividing = meshes[:20], set()
    labelled = any(len(_parts_in(mesh, "properties", also)) > 1 and not _is_export(mesh) for mesh in sample)
    sources = ["groups", "materials", "properties" if labelled else "colours"]
    for mesh in progress(sample, "looking for labels"):
        names = {source: _parts_in(mesh, source, also) for source in sources}
        if names["groups"] == names["materials"]:
            del names["groups"]
        dividing |= {source for source, parts in names.items() if len(parts) > 1}
    if len(dividing) > 1:
        folder, (first, second, *_) = meshes[0].parent, sorted(dividing)
        raise MtutError(f"{folder}: both {first} and {second} divide the meshes; try {option('labels', first)}")
    return next(iter(dividing), None)


def _is_export(ply: Path) -> bool:
    """Whether its labels are a run's prediction. Then its colours count, since repainting corrects only those."""
    return b"property float probability" in ply.read_bytes()[:2000]


def _parts_in(mesh: Path, source: str, also: Sequence[str]) -> set[str]:
    if SOURCES[source] != mesh.suffix.lower():
        return set()
    with prefix_errors(mesh):
        return set(read_labels(mesh, source).parts({word: word for word in also}))


def _read_renaming(sheet: Path) -> dict[str, str]:
    """The part for each `label_key`."""
    rows, headings = read_table(sheet, {"label": (), "part": ("name",)}, 2) if sheet.exists() else ({}, {})
    renamed: dict[str, str] = {}
    for line, row in rows.items():
        label, part = row[headings["label"]], re.sub(r"^(\d+)\.0+$", r"\1", compose(row[headings["part"]]))
        if renamed.setdefault(label_key(label), part) != part:
            raise MtutError(f"{sheet}: line {line} gives the label {label!r} a second part")
    return renamed


def _edge_words(file: Path) -> list[str]:
    words = read_lines(file)
    if not words or not all(word.isdecimal() and 0 < int(word) <= MAX_PARTS for word in words):
        raise MtutError(f"every line must be one part number, from 1 to {MAX_PARTS}")
    return words


def _edge_labels(example: PartsExample, mesh: Mesh) -> Truth:
    """The file numbers edges as they first appear in the faces. A face takes the majority of its three."""
    file = example.label_file
    line_of_edge = np.unique(mesh.face_edges, return_index=True)[1].argsort().argsort()

    def on_edges(file: Path) -> np.ndarray:
        lines = read_lines(file)
        try:
            rows = np.loadtxt(lines).reshape(len(lines), -1)
        except ValueError as error:
            raise MtutError(f"not a label file ({error})") from error
        if len(rows) != len(mesh.edges):
            raise MtutError(f"{len(rows)} labels for the {len(mesh.edges)} edges of {example.path.name}")
        return rows[line_of_edge]

    edges = on_edges(file)[:, 0].astype(np.int64) - 1
    a, b, c = edges[mesh.face_edges.T]
    soft_file = file.parent.parent / "sseg" / f"{file.stem}.seseg"
    soft = on_edges(soft_file) > 0 if soft_file.exists() else None
    return Truth(mesh, np.where(b == c, b, a)[mesh.stand_in], edges, soft)
