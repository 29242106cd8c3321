"""Readers for OBJ and STL, and what all text formats share. A reader keeps a file's faces in their order.

General mesh libraries regroup faces by material or by corner count, which would scramble per-face labels.
"""

import io
import re
from contextlib import suppress
from itertools import chain

import numpy as np

from mtut import MtutError
from mtut.mesh.core import Mesh
from mtut.mesh.io.polygons import triangulate


def read_obj(content: bytes) -> Mesh:
    """Wavefront OBJ: `v` and `f` (or `fo`) lines. Indices count from 1, or back from the latest vertex if negative."""
    # A backslash continues a line, unless it only ends the name of a folder.
    text = re.sub(r"\\[ \t]*\n(?![ \t]*(v|fo?)[ \t])", " ", strip_comments(content))
    points: list[str] = []
    polygons, seen = [], []
    for keyword, rest in re.findall(r"^[ \t]*(v|fo?)(?:[ \t](.*))?$", text, flags=re.MULTILINE):
        if keyword == "v":
            points.append(rest)
        else:
            polygons.append(rest)
            seen.append(len(points))
    if not points:
        raise MtutError("there are no `v` lines, so this is not an OBJ mesh")
    if not polygons:
        return Mesh(coordinates(points), [])
    lines = re.sub(r"/\S*", "", "\n".join(polygons)).split("\n")  # without texture and normal indices
    try:  # the usual file, whose faces all have the same number of corners
        table = np.loadtxt(lines, dtype=np.int64, ndmin=2)
        corners, sizes = table.reshape(len(lines), table.shape[1]).ravel(), np.full(len(lines), table.shape[1])
    except ValueError:
        corners, sizes = flatten_polygons([line.split() for line in lines])
    corners = np.where(corners < 0, corners + np.repeat(seen, sizes), corners - 1)
    return triangulate(coordinates(points), corners, sizes)


def obj_tags(content: bytes, keyword: str) -> list[str]:
    """For each face, the name on the latest `g`, `o` or `usemtl` line; "" before the first."""
    tags, name = [], ""
    for found, rest in re.findall(rf"^[ \t]*(fo?|{keyword})(?:[ \t](.*))?$", decode_text(content), flags=re.MULTILINE):
        if found != keyword:
            tags.append(name)
        else:
            name = re.sub(r"(^|\s)#\s.*", "", rest)  # in "Material #25", the # starts no comment
    return tags


def read_stl(content: bytes) -> Mesh:
    """STL, binary or text. Every triangle has its own three vertices until it is welded."""
    count, size, body = int.from_bytes(content[80:84], "little"), 50, memoryview(content)[84:]
    if not count and len(body) % size == 0:  # some writers never go back to fill in the count
        count = len(body) // size
    if len(body) == count * (size + (extra := int.from_bytes(body[48:50], "little"))):
        size += extra  # a triangle's last field may count further bytes
    # Binary files may start with "solid" too. Text in place of the count would promise over 7 GB.
    if count and len(body) >= count * size:
        if len(rest := bytes(body[count * size :])) >= size and rest.strip(rest[:1]):  # more than padding
            raise MtutError(f"the file is longer than the {count} triangles that its header promises")
        points = np.ndarray((count, 9), "<f4", body, offset=12, strides=(size, 4)).reshape(-1, 3)
    else:
        points = _text_stl(decode_text(content).lower())
    return Mesh(points, np.arange(len(points)).reshape(-1, 3))


def _text_stl(text: str) -> np.ndarray:
    facet_end = "endfacet" if "endfacet" in text else "end facet"
    tail, corners = text.rpartition(facet_end)[2], 3 * text.count(facet_end)
    if not re.match(r"\s*solid", text) or not re.search(r"end[ \t_]*solid", tail) or "facet normal" in tail:
        raise MtutError("the file is cut off, or is not an STL mesh (one in text runs from `solid` to `endsolid`)")
    lines = re.findall(r"^[ \t]*vertex[ \t](.*)", text, flags=re.MULTILINE)
    if len(lines) != corners:  # maybe the line breaks are elsewhere
        lines = re.findall(r" vertex (\S+ \S+ \S+)", " ".join(text.split()))
    if len(lines) != corners:
        raise MtutError("a facet does not have three vertices")
    return coordinates(lines)


def decode_text(content: bytes) -> str:
    """Text with plain line ends. Only names and comments can be outside ASCII."""
    encoding = "utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    return io.TextIOWrapper(io.BytesIO(content), encoding, errors="backslashreplace").read()


def strip_comments(content: bytes) -> str:
    return re.sub(r"#.*", "", decode_text(content))


def coordinates(lines: list[str]) -> np.ndarray:
    """(V, 3) the first three numbers on each line. Colours or normals may follow them."""
    try:
        points = np.loadtxt(lines, usecols=(0, 1, 2), ndmin=2) if lines else np.empty((0, 3))
    except ValueError as error:
        raise MtutError(f"a vertex is not three numbers with decimal points: {error}") from error
    if len(points) != len(lines):
        raise MtutError("a vertex has no coordinates")
    return points


def counted_lists(lines: list[str], at: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Polygons from lines that hold a corner count in column `at`, and then that many vertex numbers."""
    with suppress(ValueError):  # the usual file, whose faces are all triangles
        table = np.loadtxt(lines or ["0"], dtype=np.int64, usecols=range(at, at + 4), ndmin=2)
        if (table[:, 0] == 3).all():
            return table[:, 1:].ravel(), table[:, 0]
    rows = [line.split() for line in lines]
    promised = [int(row[at]) for row in rows]
    corners, sizes = flatten_polygons([row[at + 1 : at + 1 + n] for row, n in zip(rows, promised, strict=True)])
    if len(short := np.flatnonzero(sizes != promised)):
        raise MtutError(f"face {short[0]} (counting from 0) is cut off")
    return corners, sizes


def flatten_polygons(polygons: list[list[str]]) -> tuple[np.ndarray, np.ndarray]:
    """All the polygons' vertex numbers in one array, and how many each polygon has."""
    corners = np.fromiter(map(int, chain.from_iterable(polygons)), np.int64)
    return corners, np.fromiter(map(len, polygons), np.int64)
