"""A reader for Stanford PLY: text or binary of either byte order, with polygons of mixed sizes."""

import re
from dataclasses import dataclass, field

import numpy as np

from mtut import MtutError
from mtut.mesh.core import Mesh
from mtut.mesh.formats import counted_lists, decoded
from mtut.mesh.polygons import triangulate

# The sized names, such as float32, are NumPy's own.
TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2"}
TYPES |= {"int": "i4", "uint": "u4", "float": "f4", "double": "f8"}
INDICES = ("vertex_indices", "vertex_index")


@dataclass
class Element:
    """A table that the header declares. A property has one type, or a list's count type and item type."""

    name: str
    rows: int
    properties: dict[str, list[np.dtype]] = field(default_factory=dict)


def read_ply(content: bytes) -> Mesh:
    end = re.search(rb"end_header[ \t]*(\r\n|\n|\r)", content)
    header = [line.split() for line in decoded(content[: end.start()]).split("\n")] if end else []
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
    vertices = np.stack([tables["vertex"][axis] for axis in "xyz"], axis=1)
    corners, sizes = next(column for name, column in tables["face"].items() if name in INDICES)
    return triangulate(vertices, corners.astype(np.int64), sizes.astype(np.int64))


def _read_text(body: bytes, elements: list[Element]) -> dict[str, dict]:
    """The vertex columns and the faces' index lists, from one line a row."""
    lines = [line for line in decoded(body).split("\n") if line.strip()]
    if len(lines) != (promised := sum(element.rows for element in elements)):
        cause = "cut off" if len(lines) < promised else "longer than its header says"
        raise MtutError(f"the file is {cause}: {len(lines)} lines for {promised} rows")
    tables: dict[str, dict] = {}
    for element in elements:
        rows, lines = lines[: element.rows], lines[element.rows :]
        if rows and element.name == "vertex":
            tables["vertex"] = dict(zip(element.properties, np.loadtxt(rows, ndmin=2).T, strict=True))
        elif rows and element.name == "face":
            lists = [(at, name) for at, (name, types) in enumerate(element.properties.items()) if types[1:]]
            if not lists or lists[0][1] not in INDICES:
                raise MtutError("the faces' first list is not `vertex_indices`")
            tables["face"] = {INDICES[0]: counted_lists([row.split() for row in rows], lists[0][0])}
    return tables


def _read_binary(body: bytes, elements: list[Element]) -> dict[str, dict]:
    """Every element's columns. A list column is its items end to end, and each row's length."""
    tables: dict[str, dict] = {}
    offset = 0
    for element in elements:
        runs, left, reach = [], element.rows, element.rows
        while left:  # read rows in runs whose lists are as long as those of the run's first row
            layout = _row_layout(body, offset, element)
            run = np.frombuffer(body, layout, min(left, reach, (len(body) - offset) // layout.itemsize), offset)
            for count in (f"{name} count" for name, types in element.properties.items() if types[1:]):
                run = run[: np.append(run[count] == run[count][0], False).argmin()]
            runs.append(run)
            offset, left, reach = offset + run.nbytes, left - len(run), 2 * len(run)
        for name, types in element.properties.items() if runs else ():
            column = np.concatenate([run[name].ravel() for run in runs])
            sizes = np.concatenate([run[f"{name} count"] for run in runs]) if types[1:] else None
            tables.setdefault(element.name, {})[name] = column if sizes is None else (column, sizes)
    return tables


def _row_layout(body: bytes, offset: int, element: Element) -> np.dtype:
    """The record type of the row that starts at `offset`."""
    fields: list[tuple] = []
    for name, types in element.properties.items():
        shape = []
        if types[1:] and offset + types[0].itemsize <= len(body):
            shape = [int(np.frombuffer(body, types[0], 1, offset)[0])]
            fields.append((f"{name} count", types[0]))
            offset += types[0].itemsize
        elif types[1:]:
            raise MtutError("the file is cut off")
        fields.append((name, types[-1], tuple(shape)))
        offset += types[-1].itemsize * (shape[0] if shape else 1)
    if offset > len(body):
        raise MtutError("the file is cut off")
    return np.dtype(fields)
