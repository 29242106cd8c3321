"""Stanford PLY: text or binary of either byte order, with polygons or triangle strips, colours and labels."""

import re

import numpy as np

from mtut import MtutError
from mtut.mesh.core import Mesh
from mtut.mesh.io.formats import counted_lists, decode_text
from mtut.mesh.io.polygons import polygons_of, triangulate
from mtut.mesh.io.tables import Element, Tables, read_binary, read_lines, read_words

# The sized names, such as float32, are NumPy's own.
TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2"}
TYPES |= {"int": "i4", "uint": "u4", "float": "f4", "double": "f8"}
INDICES = ("vertex_indices", "vertex_index")
CHANNELS = ("red", "green", "blue")
LABELS = ("label", "labels", "class", "classification", "part", "segment", "seg", "semantic", "category")


def read_ply(content: bytes) -> Mesh:
    tables = _tables(content, geometry_only=True)
    vertices = np.stack([tables["vertex"][axis] for axis in "xyz"], axis=1)
    lists = []
    for element in (name for name in tables if name in ("face", "tristrips")):
        indices = next((column for name, column in tables[element].items() if name in INDICES), None)
        if indices is None:
            raise MtutError("the faces have no list called `vertex_indices`")
        lists.append(indices if element == "face" else _unstrip(*indices))
    corners, sizes = map(np.concatenate, zip(*lists, strict=True))
    return triangulate(vertices, corners, sizes)


def ply_colours(content: bytes) -> dict[str, np.ndarray]:
    """(N, 3) colours from 0 to 255, under "face" and "vertex" if the file has them."""
    colours = {}
    fractions = re.search(rb"property (float|double)\w* (diffuse_)?red", content[: content.rfind(b"end_header")])
    for name, table in _tables(content).items():
        channels = CHANNELS if "red" in table else [f"diffuse_{channel}" for channel in CHANNELS]
        if name in ("face", "vertex") and all(channel in table for channel in channels):
            rgb = np.stack([table[channel] for channel in channels], axis=1).astype(float)
            rgb /= 257 if rgb.max() > 256 else 1  # from 16 bits
            colours[name] = np.rint(rgb * (255 if fractions and rgb.max() <= 1 else 1)).clip(0, 255).astype(np.uint8)
    return colours


def ply_labels(content: bytes) -> dict[str, np.ndarray]:
    """(N,) the first of the `LABELS` that "face" and "vertex" have. It may be spelled like `scalar_Label_id`."""
    labels = {}
    for element, table in _tables(content).items():
        columns = {re.sub(r"^scalar_|_?id$", "", name.lower()): column for name, column in table.items()}
        found = [columns[name] for name in LABELS if isinstance(columns.get(name), np.ndarray)]
        if element in ("face", "vertex") and found:
            labels[element] = found[0]
    return labels


def labelled_ply(mesh: Mesh, on: str, colours: np.ndarray, labels: np.ndarray, probability: np.ndarray) -> bytes:
    """An unrepaired mesh with its file's own faces. Its "faces" or "vertices" get the other arguments as properties."""
    corners, sizes = polygons_of(mesh)
    added = {f"uchar {name}": column for name, column in zip(CHANNELS, colours.T, strict=True)}
    added |= {"int label": labels, "float probability": probability}
    vertex = {f"double {axis}": column for axis, column in zip("xyz", mesh.vertices.T, strict=True)}
    vertex, face = (vertex | added, {}) if on == "vertices" else (vertex, added)
    is_binary = sizes.min() == sizes.max() <= 4  # trimesh reads other polygons from text alone
    encoding = "binary_little_endian" if is_binary else "ascii"
    header = ["ply", f"format {encoding} 1.0", f"element vertex {len(mesh.vertices)}"]
    header += [*(f"property {name}" for name in vertex), f"element face {len(sizes)}"]
    header += [f"property list {'uchar' if sizes.max() < 256 else 'int'} int vertex_indices"]
    header += [*(f"property {name}" for name in face), "end_header\n"]
    vertex_columns, face_columns = ([c.astype("<" + TYPES[n.split()[0]]) for n, c in t.items()] for t in (vertex, face))
    if is_binary:
        face_columns = [sizes.astype("u1"), *corners.astype("<i4").reshape(len(sizes), -1).T, *face_columns]
        body = np.rec.fromarrays(vertex_columns).tobytes() + np.rec.fromarrays(face_columns).tobytes()
        return "\n".join(header).encode() + body
    polygons = [" ".join(map(str, ring.tolist())) for ring in np.split(corners, np.cumsum(sizes)[:-1])]
    rows = [*zip(*vertex_columns, strict=True), *zip(sizes, polygons, *face_columns, strict=True)]
    return ("\n".join(header) + "".join(" ".join(map(str, row)) + "\n" for row in rows)).encode()


def _unstrip(strips: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Triangle strips as polygons. -1 starts a new strip, in which every second triangle is wound backwards."""
    corners = np.insert(strips.astype(float), np.cumsum(sizes, dtype=int), -1)
    places = np.arange(len(corners))
    latest_break = np.maximum.accumulate(np.where(corners == -1, places, -1))
    backwards = (places - latest_break)[:-2] % 2 == 0
    a, b, c = corners[:-2], corners[1:-1], corners[2:]
    triangles = np.where(backwards, [b, a, c], [a, b, c]).T
    triangles = triangles[(triangles != -1).all(axis=1)]
    return triangles.ravel(), np.full(len(triangles), 3)


def _tables(content: bytes, geometry_only: bool = False) -> Tables:
    end = re.search(rb"[\r\n][ \t]*end_header[ \t]*(\r\n|\n|\r)", content)
    header = [line.split() for line in decode_text(content[: end.start()]).split("\n") if line.strip()] if end else []
    if not end or header[:1] != [["ply"]]:
        raise MtutError("there is no PLY header: the file is cut off, or is not a PLY mesh")
    # Where the header's lines end in CR alone, a line feed after it is the body's first byte.
    start = end.end() if b"\n" in content[: end.start(1)] else end.start(1) + 1
    encoding = next((words[1] for words in header if words[0] == "format"), "ascii")
    elements: list[Element] = []
    for keyword, *words in header:
        if keyword == "element":
            elements.append(Element(words[0], int(words[1])))
        elif keyword == "property":
            types = [np.dtype(TYPES.get(word, word)) for word in words[:-1] if word != "list"]
            order = ">" if encoding == "binary_big_endian" else "<"
            elements[-1].properties[words[-1]] = [kind.newbyteorder(order) for kind in types]  # type: ignore[arg-type]
    if not any(element.rows for element in elements if element.name in ("face", "tristrips")):
        raise MtutError("there are no faces (a point cloud is not a mesh)")
    if encoding != "ascii":
        return read_binary(content[start:], elements)
    text = decode_text(content[start:])
    if geometry_only and all(map(_is_plain, elements)):
        return read_lines(text, elements, lambda lines: _geometry(lines, elements))
    return read_words(text, elements)


def _is_plain(element: Element) -> bool:
    """Whether the geometry in it, if any, is in the same columns of every row."""
    lists = [name for name, types in element.properties.items() if len(types) == 2]
    if element.name == "face":
        return bool(lists) and lists[0] in INDICES
    return not lists or element.name not in ("vertex", "tristrips")


def _geometry(lines: list[str], elements: list[Element]) -> Tables:
    """The vertex columns and the faces' index lists, from one line a row."""
    tables: Tables = {}
    for element in elements:
        rows, lines = lines[: element.rows], lines[element.rows :]
        if rows and element.name == "vertex":
            tables["vertex"] = dict(zip(element.properties, np.loadtxt(rows, ndmin=2).T, strict=True))
        elif rows and element.name == "face":
            first_list = [len(types) for types in element.properties.values()].index(2)
            tables["face"] = {INDICES[0]: counted_lists(rows, first_list)}
    return tables
