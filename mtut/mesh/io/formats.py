"""Readers for OBJ, OFF, STL and GLB. Each takes a file's bytes, and keeps its faces in their order.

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
    """Wavefront OBJ: `v` and `f` lines. Indices count from 1, or back from the latest vertex if negative."""
    text = re.sub(r"\\[ \t]*\n", " ", strip_comments(content))  # a backslash continues a line
    points: list[str] = []
    polygons, seen = [], []
    for keyword, rest in re.findall(r"^[ \t]*([vf])(?:[ \t](.*))?$", text, flags=re.MULTILINE):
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
    for found, rest in re.findall(rf"^[ \t]*(f|{keyword})(?:[ \t](.*))?$", decode_text(content), flags=re.MULTILINE):
        if found == "f":
            tags.append(name)
        else:
            name = re.sub(r"(^|\s)#\s.*", "", rest)  # in "Material #25", the # starts no comment
    return tags


def read_off(content: bytes) -> Mesh:
    """Geomview OFF in text, with or without colours, and with counts glued to the header as in ModelNet."""
    text = strip_comments(content)
    header = re.match(r"\s*(?:ST)?C?N?OFF\s*(?:(BINARY)|(\d+)\s+(\d+).*)", text)
    if not header:
        raise MtutError("it does not start with OFF and two counts, so this is not an OFF mesh")
    if header[1]:
        raise MtutError("binary OFF is not supported: save it as text OFF, OBJ or PLY")
    vertex_count, face_count = int(header[2]), int(header[3])
    lines = list(filter(str.strip, text[header.end() :].split("\n")))
    if len(lines) != vertex_count + face_count:
        cause = "cut off" if len(lines) < vertex_count + face_count else "longer than its header says"
        raise MtutError(f"the file is {cause}: {len(lines)} lines for {vertex_count} vertices and {face_count} faces")
    return triangulate(coordinates(lines[:vertex_count]), *counted_lists(lines[vertex_count:]))


def read_stl(content: bytes) -> Mesh:
    """STL, binary or text. Every triangle has its own three vertices until it is welded."""
    count = int.from_bytes(content[80:84], "little")
    record = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("spare", "<u2")])
    # Binary files may start with "solid" too. Text in place of the count would promise over 7 GB.
    if count and len(content) >= 84 + count * record.itemsize:
        if len(content) >= 84 + (count + 1) * record.itemsize:
            raise MtutError(f"the file is longer than the {count} triangles that its header promises")
        points = np.frombuffer(content, record, count, offset=84)["corners"].reshape(-1, 3)
    else:
        text = decode_text(content).lower()
        if not re.match(r"\s*solid", text) or "endsolid" not in text.rpartition("endfacet")[2]:
            raise MtutError("the file is cut off, or is not an STL mesh")
        points = coordinates(re.findall(r"^[ \t]*vertex[ \t](.*)", text, flags=re.MULTILINE))
        if len(points) != 3 * text.count("endfacet"):
            raise MtutError("a facet does not have three vertices")
    return Mesh(points, np.arange(len(points)).reshape(-1, 3))


def read_glb(content: bytes) -> Mesh:
    """Binary glTF: every instance of every mesh in the scene, moved by its node's transform."""
    import trimesh  # slow to import, and only this format needs it

    if content[:4] != b"glTF" or int.from_bytes(content[8:12], "little") > len(content):
        raise MtutError("the file is cut off, or is not a GLB scene")
    if b"KHR_draco_mesh_compression" in content or b"_meshopt_compression" in content:
        raise MtutError("compressed GLB is not supported: export it without Draco or meshopt")
    scene = trimesh.load_scene(io.BytesIO(content), file_type="glb", process=False, skip_materials=True)
    whole = scene.to_mesh()
    # Transforms leave noise in the last digits, which would stop parts that meet exactly from welding.
    digits = 12 - int(np.log10(np.abs(whole.vertices).max(initial=1e-30)))
    return Mesh(whole.vertices.round(digits), whole.faces)


def decode_text(content: bytes) -> str:
    """Text with plain line ends. Only names and comments can be outside ASCII."""
    return io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig", errors="backslashreplace").read()


def strip_comments(content: bytes) -> str:
    return re.sub(r"#.*", "", decode_text(content))


def coordinates(lines: list[str]) -> np.ndarray:
    """(V, 3) the first three numbers on each line. Colours or normals may follow them."""
    if not lines:
        return np.empty((0, 3))
    try:
        points = np.loadtxt(lines, usecols=(0, 1, 2), ndmin=2)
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
