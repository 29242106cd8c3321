"""Geomview OFF, text or binary. The keyword is optional, and may be glued to the counts as in ModelNet."""

import re
from contextlib import suppress

import numpy as np

from mtut import MtutError
from mtut.mesh.core import Mesh
from mtut.mesh.io.formats import coordinates, counted_lists, strip_comments
from mtut.mesh.io.polygons import triangulate
from mtut.mesh.io.tables import Element, Tables, read_binary, read_lines

EXTRAS = {"ST": 2, "C": 4, "N": 3}  # each prefix of the keyword, and how many numbers it adds to a vertex
# The third count, of edges, may be on its own line, share one with the first vertex, or be missing.
HEADER = re.compile(r"\s*(?:([STCN]*)OFF\s*)?(\d+)\s+(\d+)(?:\s+\d+[ \t]*\n| +\d+(?=(?: +[-+.\d]\S*){3})|.*)")


def read_off(content: bytes) -> Mesh:
    if re.match(rb"\s*[STCN]*(4n?|n)OFF", content):
        raise MtutError("4OFF and nOFF, which are for other dimensions, are not supported: save it as plain OFF")
    binary = re.match(rb"\s*([STCN]*)OFF[ \t]+BINARY.*\n", content)
    tables = _binary(binary[1].decode(), content[binary.end() :]) if binary else _text(strip_comments(content))
    if len(tables) < 2:
        raise MtutError("there are no faces (a point cloud is not a mesh)")
    return triangulate(np.stack([tables["vertex"][axis] for axis in "xyz"], axis=1), *tables["face"]["corners"])


def _elements(prefix: str, vertices: int, faces: int, order: str = "<") -> list[Element]:
    columns = [*"xyz", *(f"{name}{n}" for name, count in EXTRAS.items() if name in prefix for n in range(count))]
    vertex = Element("vertex", vertices, {name: [np.dtype(f"{order}f4")] for name in columns})
    return [vertex, Element("face", faces, {"corners": [np.dtype(f"{order}u4")] * 2})]


def _text(text: str) -> Tables:
    header = HEADER.match(text)
    if not header:
        raise MtutError("it starts with neither OFF nor two counts, so this is not an OFF mesh")
    vertices, faces = int(header[2]), int(header[3])

    def parse(lines: list[str]) -> Tables:
        points = dict(zip("xyz", coordinates(lines[:vertices]).T, strict=True))
        return {"vertex": points, "face": {"corners": counted_lists(lines[vertices:])}} if faces else {}

    return read_lines(text[header.end() :], _elements(header[1] or "", vertices, faces), parse)


def _binary(prefix: str, body: bytes) -> Tables:
    """Geomview's is big-endian, with a list of colours for each face. PMP and OpenMesh write either order, and none."""
    for order, coloured in [(">", True), ("<", False), (">", False), ("<", True)]:
        with suppress(ValueError):  # only the right layout ends where the file does
            vertices, faces, _ = np.frombuffer(body, f"{order}u4", 3).tolist()
            elements = _elements(prefix, vertices, faces, order)
            if coloured:
                elements[1].properties["colour"] = [np.dtype(f"{order}u4"), np.dtype(f"{order}f4")]
            return read_binary(body[12:], elements, exact=True)
    raise MtutError("the file is cut off, or is binary OFF of an unknown layout")
