"""glTF 2, as GLB or as JSON: every instance of every mesh in the scene, in its place.

trimesh's own loader passes over fans, instancing, sparse arrays and morph weights, so only its geometry is used.
"""

import base64
import json
import re
from collections.abc import Iterator
from functools import reduce
from pathlib import Path
from urllib.parse import unquote, urlsplit

import numpy as np
from trimesh import transformations, util

from mtut import MtutError
from mtut.mesh.core import Mesh

TYPES = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
WIDTHS = {"SCALAR": 1, "VEC3": 3, "VEC4": 4}
TRIANGLES, STRIP, FAN = 4, 5, 6
INSTANCING = "EXT_mesh_gpu_instancing"
SUPPORTED = re.compile(rf"{INSTANCING}|KHR_mesh_quantization|_(material|texture|light|technique)")  # or only for looks
MAX_ROWS, MAX_DEPTH = 15_000_000, 200


def read_gltf(content: bytes, folder: Path) -> Mesh:
    """Buffer files are looked for in `folder`."""
    scene, pieces = Scene(content, folder), []
    for node, transform in scene.nodes():
        mesh = scene.tree["meshes"][node["mesh"]]
        for primitive in mesh.get("primitives", []):
            vertices, faces = scene.triangles(primitive, node.get("weights", mesh.get("weights", [])))
            for matrix in scene.instances(node, transform) if len(faces) else ():
                scene.spend(len(vertices) + len(faces))
                wound = faces[:, ::-1] if np.linalg.det(matrix) < 0 else faces  # a mirror turns faces inside out
                pieces.append((transformations.transform_points(vertices, matrix), wound))
    if not pieces:
        raise MtutError("there are no triangles in the scene")
    vertices, faces = util.append_faces(*zip(*pieces, strict=True))
    # Transforms leave noise in the last digits, which would stop parts that meet exactly from welding.
    digits = 12 - int(np.log10(np.abs(vertices).max(initial=1e-30)))
    return Mesh(vertices.round(digits), faces)


class Scene:
    """A file's JSON `tree`, and the `buffers` that hold its arrays."""

    def __init__(self, content: bytes, folder: Path) -> None:
        self.rows_left, chunk = MAX_ROWS + len(content), b""
        if content[:4] == b"glTF" and 20 <= int.from_bytes(content[8:12], "little") <= len(content):
            end = 20 + int.from_bytes(content[12:16], "little")
            content, chunk = content[20:end], content[end + 8 :]
        try:
            self.tree = json.loads(content)
        except ValueError as error:
            raise MtutError("the file is cut off, or is not a glTF scene") from error
        if str(self.tree.get("asset", {}).get("version")).startswith("1"):
            raise MtutError("glTF 1 is not supported: export it as glTF 2")
        if re.search("_draco_|_meshopt_", str(self.tree.get("extensionsUsed"))):
            raise MtutError("compressed glTF is not supported: export it without Draco or meshopt")
        for name in self.tree.get("extensionsRequired", []):
            if not SUPPORTED.search(name):
                raise MtutError(f"it needs the extension {name!r}, which is not supported: export it without")
        uris = [buffer.get("uri") for buffer in self.tree.get("buffers", [])]
        self.buffers = [_buffer(uri, folder) if uri else chunk for uri in uris]

    def spend(self, rows: int) -> None:
        """A tiny file can ask for endless copies, so all work is counted. Even an empty step has a cost."""
        self.rows_left -= max(rows, 100)
        if self.rows_left < 0:
            raise MtutError(f"the scene unpacks to over {MAX_ROWS:,} vertices and indices: simplify it first")

    def nodes(self) -> Iterator[tuple[dict, np.ndarray]]:
        """Each node that has a mesh, and its (4, 4) transform. Later siblings come first, as in trimesh."""
        roots = self.tree.get("scenes", [{}])[self.tree.get("scene", 0)].get("nodes", [])
        stack: list[tuple[int, list[np.ndarray]]] = [(root, []) for root in roots]
        while stack:
            index, ancestors = stack.pop()
            node = self.tree["nodes"][index]
            chain, children = [_matrix(node), *ancestors], node.get("children", [])
            if len(chain) > MAX_DEPTH:
                raise MtutError(f"its nodes form a loop, or are nested over {MAX_DEPTH} deep")
            self.spend(100 * len(children) + 5 * len(chain))
            stack += [(child, chain) for child in children]
            if "mesh" in node:
                yield node, transformations.fix_rigid(reduce(lambda inner, outer: outer.dot(inner), chain), 1e-5)

    def instances(self, node: dict, transform: np.ndarray) -> Iterator[np.ndarray]:
        """The (4, 4) transform of each copy of a node's mesh."""
        attributes = node.get("extensions", {}).get(INSTANCING, {}).get("attributes", {})
        columns = {name.lower(): self.array(index) for name, index in attributes.items()}
        if not columns:
            yield transform
        for row in zip(*columns.values(), strict=True):
            yield transform @ _matrix(dict(zip(columns, row, strict=True)))

    def triangles(self, primitive: dict, weights: list[float]) -> tuple[np.ndarray, np.ndarray]:
        """A primitive's vertices (V, 3) and faces (F, 3). Points, lines and empty primitives have no faces."""
        self.spend(len(weights))
        mode, position = primitive.get("mode", TRIANGLES), primitive.get("attributes", {}).get("POSITION")
        if position is None or mode < TRIANGLES:
            return np.empty((0, 3)), np.empty((0, 3))
        vertices = self.array(position).astype(float)
        for weight, target in zip(weights, primitive.get("targets", []), strict=False):
            if weight and "POSITION" in target:
                vertices += weight * self.array(target["POSITION"])
        corners = self.array(primitive["indices"]).ravel() if "indices" in primitive else np.arange(len(vertices))
        if len(corners) and not 0 <= corners.min() <= corners.max() < len(vertices):
            raise MtutError(f"a primitive has an index out of range of its {len(vertices)} vertices")
        corners = corners.astype(np.int64)
        if mode == TRIANGLES or len(corners) < 3:
            return vertices, corners.reshape(len(corners) // 3, 3)
        unpack = {STRIP: util.triangle_strips_to_faces, FAN: util.triangle_fans_to_faces}[mode]
        return vertices, unpack([corners])

    def array(self, index: int) -> np.ndarray:
        """(N, d) an accessor's values. A sparse one replaces some of its rows."""
        accessor = self.tree["accessors"][index]
        kind, width = TYPES[accessor["componentType"]], WIDTHS[accessor["type"]]
        values = self._rows(accessor, accessor["count"], width, kind)
        if sparse := accessor.get("sparse"):
            rows = self._rows(sparse["indices"], sparse["count"], 1, TYPES[sparse["indices"]["componentType"]])
            values[rows.ravel()] = self._rows(sparse["values"], sparse["count"], width, kind)
        return np.maximum(values / np.iinfo(kind).max, -1) if accessor.get("normalized") else values

    def _rows(self, place: dict, count: int, width: int, kind: str) -> np.ndarray:
        self.spend(count if "bufferView" in place else 10 * count)  # zeros take no room in the file
        if "bufferView" not in place or not count:
            return np.zeros((count, width), kind)
        view, size = self.tree["bufferViews"][place["bufferView"]], np.dtype(kind).itemsize
        data = memoryview(self.buffers[view["buffer"]])[view.get("byteOffset", 0) :][: view["byteLength"]]
        offset, stride = place.get("byteOffset", 0), view.get("byteStride") or width * size
        if offset < 0 or stride < 0 or offset + (count - 1) * stride + width * size > len(data):
            raise MtutError("a buffer is cut off")
        return np.ndarray((count, width), kind, data, offset, (stride, size)).copy()


def _buffer(uri: str, folder: Path) -> bytes | memoryview:
    """Embedded data, or a file in or below `folder`. Nothing else is ever opened."""
    if uri.startswith("data:"):
        return base64.b64decode(uri.partition(",")[2])
    file = (folder / unquote(uri)).resolve()
    if urlsplit(uri).scheme or not file.is_relative_to(folder.resolve()):
        raise MtutError(f"its buffer {uri!r} is outside its folder: put it beside the file, or export a GLB")
    if not file.is_file() or not file.stat().st_size:
        raise MtutError(f"its buffer file {uri!r} is missing or empty")
    return np.memmap(file, mode="r").data


def _matrix(node: dict) -> np.ndarray:
    """(4, 4) scale, then rotate, then move. glTF lists a matrix by columns, and a quaternion's real part last."""
    if "matrix" in node:
        return np.array(node["matrix"], float).reshape(4, 4).T
    x, y, z, w = node.get("rotation", [0, 0, 0, 1])
    move = transformations.translation_matrix(node.get("translation", [0, 0, 0]))
    return move @ transformations.quaternion_matrix([w, x, y, z]) @ np.diag([*node.get("scale", [1, 1, 1]), 1])
