"""Part labels as people make them: in a text file, in a PLY's properties or colours, or an OBJ's groups."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mtut import MtutError
from mtut.datasets.sheets import read_text
from mtut.mesh import MAX_FACES, Mesh, read
from mtut.mesh.io.formats import obj_tags
from mtut.mesh.io.ply import ply_colours, ply_labels
from mtut.mesh.io.polygons import polygons_of

# Where labels may be, and the format that holds them.
SOURCES = {"files": None, "properties": ".ply", "colours": ".ply", "groups": ".obj", "materials": ".obj"}
UNLABELLED = re.compile(r"(?i:|-\d*|nan|#?n/?a|none|\(null\)|unlabell?ed)|default|off")
UNLABELLED_IN_OBJ = re.compile(UNLABELLED.pattern, re.IGNORECASE)  # some exporters write "Default" for no name
NUMBER = re.compile(r"[-+]?\d+(\.\d*)?(e[-+]?\d+)?", re.IGNORECASE)
MAX_PARTS = 1000


@dataclass(frozen=True)
class Labels:
    """Row i has the label `names[codes[i]]`. The rows are `on` "faces" or "vertices"; if None, their count decides."""

    names: list[str]
    codes: np.ndarray
    on: str | None = None
    listed: np.ndarray | None = None  # the face of each row, where only some faces have one
    unlabelled: re.Pattern = UNLABELLED

    def parts(self, renamed: dict[str, str]) -> list[str]:
        """The part that each name stands for, or "". A name that faces are listed under is always a part."""
        blank = ["" if self.listed is None and self.unlabelled.fullmatch(name) else name for name in self.names]
        return [renamed.get(label_key(name), part) for name, part in zip(self.names, blank, strict=True)]

    def on_cells(self, mesh: Mesh, numbers: Sequence[int]) -> tuple[np.ndarray, np.ndarray | None]:
        """Given a number for each name, that of each face, or -1; and of each vertex, if the labels are on those."""
        values = np.array(numbers, int)[self.codes]
        counts = {"faces": len(mesh.stand_in), "vertices": len(mesh.vertices)}
        if self.listed is not None:
            if len(outside := self.listed[(self.listed < 0) | (self.listed >= counts["faces"])]):
                raise MtutError(f"it labels face {outside[0] + 1}, but the mesh's faces are 1 to {counts['faces']}")
            faces = np.full(counts["faces"], -1)
            faces[self.listed] = values
            return faces, None
        fits = [kind for kind, count in counts.items() if count == len(values) and self.on in (None, kind)]
        if not fits:
            has = "{faces} faces and {vertices} vertices".format(**counts)
            raise MtutError(f"{len(values)} labels, but the mesh has {has}")
        if len(fits) > 1:
            raise MtutError("the mesh has as many faces as vertices: call this NAME.faces.txt or NAME.vertices.txt")
        return (values, None) if fits == ["faces"] else (_majority(values, *polygons_of(mesh)), values)


def read_labels(file: Path, source: str) -> Labels:
    """The labels in a text file or, from any other of the `SOURCES`, in a mesh file."""
    if source == "files":
        return _from_text(file)
    if file.suffix.lower() != SOURCES[source]:
        raise MtutError(f"{source} are read from {SOURCES[source]} files only")
    content = file.read_bytes()
    if SOURCES[source] == ".ply":
        return _from_ply(file, content, source)
    keywords = ["g", "o"] if source == "groups" else ["usemtl"]
    each = [replace(_encode(obj_tags(content, word), "faces"), unlabelled=UNLABELLED_IN_OBJ) for word in keywords]
    return next((labels for labels in each if any(labels.parts({}))), each[0])


def compose(name: str) -> str:
    """The name with each accent joined to its letter. Some systems store the two apart, which looks the same."""
    return unicodedata.normalize("NFC", name)


def label_key(name: str) -> str:
    """Equal for all spellings of one label, such as "Leg" and "leg", or 1 and 1.0."""
    name = compose(" ".join(name.casefold().split()))
    return _as_integer(name) if NUMBER.fullmatch(name) and float(name).is_integer() else name


def read_lines(file: Path) -> list[str]:
    """Without blank lines and comments."""
    return [line for line in map(str.strip, read_text(file).splitlines()) if line and not line.startswith("# ")]


def _encode(words: Sequence[str], on: str | None) -> Labels:
    codes: dict[str, int] = {}
    rows = np.array([codes.setdefault(word, len(codes)) for word in words], int)
    return Labels([compose(" ".join(word.split())) for word in codes], rows, on)


def _from_text(file: Path) -> Labels:
    lines = read_lines(file)
    if file.name.endswith("_labels.txt") and _lists_faces(lines):
        return _from_lists(lines)
    if len(lines) == 1:  # all on one line, maybe as a JSON list
        lines = re.findall(r"[^\s,;\[\]]+", lines[0])
    elif _has_heading(lines):
        lines = lines[1:]
    if not lines:
        raise MtutError("it holds no labels")
    on = next((kind for kind in ("faces", "vertices") if file.stem.endswith(f".{kind}")), None)
    labels = _encode(lines, on)
    names = [name.strip('"') for name in labels.names]
    if len(names) > MAX_PARTS or all(re.match(r"\d+(\s|[,;])", name) for name in names):
        raise MtutError(f"each line must hold one label and nothing else, and there may be {MAX_PARTS} different ones")
    return Labels([_as_integer(name) if NUMBER.fullmatch(name) else name for name in names], labels.codes, on)


def _has_heading(lines: list[str]) -> bool:
    """Whether the first line is a word that never comes again, above a column of numbers."""
    if len(lines) < 2 or NUMBER.match(lines[0]) or UNLABELLED.fullmatch(lines[0]):
        return False
    return lines[0] not in lines[1:] and bool(NUMBER.fullmatch(lines[1]))


def _as_integer(number: str) -> str:
    """NumPy and spreadsheets may write 3 as 3.000e+00."""
    if not float(number).is_integer():
        raise MtutError(f"{number} is no label: use whole numbers or names")
    return str(int(float(number)))


def _is_list(line: str) -> bool:
    return "".join(line.split()).isdecimal()


def _lists_faces(lines: list[str]) -> bool:
    """Whether these are names with their faces, and not a label for each face, of which some would repeat."""
    lists = list(filter(_is_list, lines))
    several = any(line.split()[1:] for line in lists)
    numbers = [line for line in lines if NUMBER.fullmatch(line)]
    return bool(lists) and lines[0] not in lists + numbers and (several or len(set(lists)) == len(numbers))


def _from_lists(lines: list[str]) -> Labels:
    """Labeled PSB's layout: each part's name, and then its face numbers, counted from 1."""
    names: list[str] = []
    codes, faces = [], []
    for line in lines:
        if _is_list(line):
            numbers = [min(int(word), 2**62) - 1 for word in line.split()]  # held within int64
            faces += numbers
            codes += [len(names) - 1] * len(numbers)
        else:
            names.append(compose(line))
    return Labels(names, np.array(codes), listed=np.array(faces))


def _from_ply(file: Path, content: bytes, source: str) -> Labels:
    """Each number, or colour such as "#ff0000", is a label. Vertices count only where the faces are all alike."""
    faces = len(read(file, MAX_FACES).stand_in)  # which refuses a broken file in its own words
    labels, coloured = Labels([""], np.zeros(faces, int), "faces"), source == "colours"
    try:
        found = ply_colours(content) if coloured else ply_labels(content)
    except ValueError as error:
        raise MtutError(f"its {source} cannot be read: {error}") from error
    for element, on in [("face", "faces"), ("vertex", "vertices")]:
        if element in found and len(labels.names) < 2:
            column = found[element] @ [1 << 16, 1 << 8, 1] if coloured else found[element]
            values, codes = np.unique(column, return_inverse=True)
            if len(values) > MAX_PARTS:
                what = "colours are a texture" if coloured else "different labels are measurements"
                raise MtutError(f"its {len(values):,} {what}, not parts: the limit is {MAX_PARTS:,}")
            if len(values) > 1 or labels.names == [""]:
                names = [f"#{value:06x}" if coloured else str(value) for value in values]
                labels = Labels([_as_integer(name) if NUMBER.fullmatch(name) else name for name in names], codes, on)
    return labels


def _majority(values: np.ndarray, corners: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Each polygon's commonest value on its corners. In a tie, the earliest corner wins."""
    face, at_corner = np.repeat(np.arange(len(sizes)), sizes), values[corners]
    _, pair, count = np.unique(face * (MAX_PARTS + 1) + at_corner, return_inverse=True, return_counts=True)
    commonest_first = np.lexsort([-count[pair], face])  # within each polygon
    return at_corner[commonest_first[np.cumsum(sizes) - sizes]]
