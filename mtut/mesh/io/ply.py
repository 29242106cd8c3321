"""Stanford PLY: text or binary of either byte order, with polygons of mixed sizes, and colours."""

import re
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from mtut import MtutError
from mtut.mesh.core import Mesh
from mtut.mesh.io.formats import counted_lists, decode_text
from mtut.mesh.io.polygons import polygons_of, triangulate

# The sized names, such as float32, are NumPy's own.
TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2"}
TYPES |= {"int": "i4", "uint": "u4", "float": "f4", "double": "f8"}
INDICES = ("vertex_indices", "vertex_index")
CHANNELS = ("red", "green", "blue")


@dataclass
class Element:
    """A table that the header declares. A property has one type, or a list's count type and item type."""

    name: str
    rows: int
    properties: dict[str, list[np.dtype]] = field(default_factory=dict)


def read_ply(content: bytes) -> Mesh:
    tables = _tables(content)
    vertices = np.stack([tables["vertex"][axis] for axis in "xyz"], axis=1)
    corners, sizes = next(column for name, column in tables["face"].items() if name in INDICES)
    return triangulate(vertices, corners.astype(np.int64), sizes.astype(np.int64))


def ply_colours(content: bytes) -> dict[str, np.ndarray]:
    """(N, 3) colours from 0 to 255, under "face" and "vertex" if the file has them."""
    colours, fractions = {}, re.search(rb"property (float|double)\w* red", content[: content.find(b"end_header")])
    for name, table in _tables(content).items():
        if name in ("face", "vertex") and all(channel in table for channel in CHANNELS):
            rgb = np.stack([table[channel] for channel in CHANNELS], axis=1).astype(float)
            colours[name] = np.rint(rgb * (255 if fractions and rgb.max() <= 1 else 1)).clip(0, 255).astype(np.uint8)
    return colours


def coloured_ply(mesh: Mesh, colours: np.ndarray) -> bytes:
    """An unrepaired mesh as binary PLY, with its file's own faces in `colours` (file faces, 3) from 0 to 255."""
    corners, sizes = polygons_of(mesh)
    count = "uchar" if sizes.max() < 256 else "int"
    header = ["ply", "format binary_little_endian 1.0", f"element vertex {len(mesh.vertices)}"]
    header += [*(f"property double {axis}" for axis in "xyz"), f"element face {len(sizes)}"]
    header += [f"property list {count} int vertex_indices", *(f"property uchar {c}" for c in CHANNELS), "end_header\n"]
    # Each face's colour goes in after its corners, and its count before them.
    counts, ends = sizes.astype("<" + TYPES[count]).view("u1"), 4 * np.cumsum(sizes)
    places = np.r_[np.repeat(ends, 3), np.repeat(ends - 4 * sizes, len(counts) // len(sizes))]
    faces = np.insert(corners.astype("<i4").view("u1"), places, np.r_[colours.ravel(), counts])
    return "\n".join(header).encode() + mesh.vertices.astype("<f8").tobytes() + faces.tobytes()


def _tables(content: bytes) -> dict[str, dict]:
    end = re.search(rb"end_header[ \t]*(\r\n|\n|\r)", content)
    header = [line.split() for line in decode_text(content[: end.start()]).split("\n")] if end else []
    header = [words for words in header if words]
    if not end or header[:1] != [["ply"]]:
        raise MtutError("there is no PLY header: the file is cut off, or is not a PLY mesh")
    encoding = next((words[1] for words in header if words[0] == "format"), "ascii")
    elements: list[Element] = []
    for keyword, *words in header:
        if keyword == "element":
            elements.append(Element(words[0], int(words[1])))
        elif keyword == "property":
            types = [np.dtype(TYPES.get(word, word)) for word in words[:-1] if word != "list"]
            order = ">" if encoding == "binary_big_endian" else "<"
            elements[-1].properties[words[-1]] = [kind.newbyteorder(order) for kind in types]  # type: ignore[arg-type]
    tables = (_read_text if encoding == "ascii" else _read_binary)(content[end.end() :], elements)
    if "face" not in tables:
        raise MtutError("there are no faces (a point cloud is not a mesh)")
    return tables


def _read_text(body: bytes, elements: list[Element]) -> dict[str, dict]:
    """The vertex columns, and the faces' index lists and colours, from one line a row."""
    lines = list(filter(str.strip, decode_text(body).split("\n")))
    if len(lines) != (promised := sum(element.rows for element in elements)):
        cause = "cut off" if len(lines) < promised else "longer than its header says"
        raise MtutError(f"the file is {cause}: {len(lines)} lines for {promised} rows")
    tables: dict[str, dict] = {}
    for element in elements:
        rows, lines = lines[: element.rows], lines[element.rows :]
        if rows and element.name == "vertex":
            tables["vertex"] = dict(zip(element.properties, np.loadtxt(rows, ndmin=2).T, strict=True))
        elif rows and element.name == "face":
            lists = [(at, name) for at, (name, types) in enumerate(element.properties.items()) if len(types) == 2]
            if not lists or lists[0][1] not in INDICES:
                raise MtutError("the faces' first list is not `vertex_indices`")
            tables["face"] = {INDICES[0]: counted_lists(rows, lists[0][0])}
            tables["face"] |= _text_colours(rows, element) if CHANNELS[0] in element.properties else {}
    return tables


def _text_colours(lines: list[str], element: Element) -> dict[str, list[float]]:
    """The colour columns, whose place in a line depends on the lists before them."""
    columns: dict[str, list[float]] = {name: [] for name in CHANNELS}
    with suppress(IndexError, ValueError):  # a mesh with broken colours is still a mesh
        for words in map(str.split, lines):
            at = 0
            for name, types in element.properties.items():
                if name in columns:
                    columns[name].append(float(words[at]))
                at += 1 + (int(words[at]) if len(types) == 2 else 0)
        return columns
    return {}


def _read_binary(body: bytes, elements: list[Element]) -> dict[str, dict]:
    """Every element's columns. A list column is its items end to end, and each row's length."""
    tables: dict[str, dict] = {}
    offset = 0
    for element in elements:
        runs, left, reach = [], element.rows, element.rows
        while left:  # read rows in runs whose lists are as long as those of the run's first row
            layout = _row_layout(body, offset, element)
            run = np.frombuffer(body, layout, min(left, reach, (len(body) - offset) // layout.itemsize), offset)
            for count in (f"{name} count" for name, types in element.properties.items() if len(types) == 2):
                run = run[: np.append(run[count] == run[count][0], False).argmin()]
            runs.append(run)
            offset, left, reach = offset + run.nbytes, left - len(run), 2 * len(run)
        for name, types in element.properties.items() if runs else ():
            column = np.concatenate([run[name].ravel() for run in runs])
            sizes = np.concatenate([run[f"{name} count"] for run in runs]) if len(types) == 2 else None
            tables.setdefault(element.name, {})[name] = column if sizes is None else (column, sizes)
    return tables


def _row_layout(body: bytes, offset: int, element: Element) -> np.dtype:
    """The record type of the row that starts at `offset`."""
    fields: list[tuple] = []
    for name, types in element.properties.items():
        shape = []
        if len(types) == 2 and offset + types[0].itemsize <= len(body):
            shape = [int(np.frombuffer(body, types[0], 1, offset)[0])]
            fields.append((f"{name} count", types[0]))
            offset += types[0].itemsize
        elif len(types) == 2:
            raise MtutError("the file is cut off")
        fields.append((name, types[-1], tuple(shape)))
        offset += types[-1].itemsize * (shape[0] if shape else 1)
    if offset > len(body):
        raise MtutError("the file is cut off")
    return np.dtype(fields)
