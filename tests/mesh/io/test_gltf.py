"""glTF scenes, built by hand around a unit square."""

import base64
import json
import struct

import numpy as np
import pytest
import trimesh

from mtut import MtutError
from mtut.mesh import read

SQUARE = [[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]]
ARRAYS = [
    np.array(SQUARE, "<f4"),
    np.array([0, 1, 2, 3], "<u2"),
    np.array([[0, 0, 5], [0, 0, 7]], "<f4"),
    np.array([[0, 0, 0, 32767], [0, 0, 32767, 0]], "<i2"),  # no turn, and half a turn about z
]
BUFFER = b"".join(array.tobytes() for array in ARRAYS)
EMBEDDED = "data:application/octet-stream;base64," + base64.b64encode(BUFFER).decode()
ACCESSORS = [
    {"bufferView": 0, "byteOffset": 0, "componentType": 5126, "count": 4, "type": "VEC3"},
    {"bufferView": 0, "byteOffset": 48, "componentType": 5123, "count": 4, "type": "SCALAR"},
    {"bufferView": 0, "byteOffset": 56, "componentType": 5126, "count": 2, "type": "VEC3"},
    {"bufferView": 0, "byteOffset": 80, "componentType": 5122, "count": 2, "type": "VEC4", "normalized": True},
]
FAN = {"attributes": {"POSITION": 0}, "mode": 6}


@pytest.fixture
def scene(tmp_path):
    """Saves a scene, as GLB unless its buffer has a `uri`, and reads it."""

    def make(primitives=(FAN,), uri=None, **changes):
        tree = {
            "asset": {"version": "2.0"},
            "scenes": [{"nodes": [0]}],
            "nodes": [{"mesh": 0}],
            "meshes": [{"primitives": primitives}],
            "accessors": ACCESSORS,
            "bufferViews": [{"buffer": 0, "byteLength": len(BUFFER)}],
            "buffers": [{"byteLength": len(BUFFER)} | ({"uri": uri} if uri else {})],
        }
        content = json.dumps(tree | changes).encode()
        if not uri:
            content += b" " * (-len(content) % 4)
            head = struct.pack("<4s3I4s", b"glTF", 2, 28 + len(content) + len(BUFFER), len(content), b"JSON")
            content = head + content + struct.pack("<I4s", len(BUFFER), b"BIN") + BUFFER
        path = tmp_path / "scene" / ("a.gltf" if uri else "a.glb")
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content)
        return read(path)

    return make


def test_fans_are_read_and_lines_and_empty_primitives_passed_over(scene):
    mesh = scene([{"attributes": {}}, FAN, FAN | {"mode": 1}, FAN | {"indices": 1}])
    assert mesh.vertices.tolist() == SQUARE * 2
    assert mesh.faces.tolist() == [[0, 1, 2], [0, 2, 3], [4, 5, 6], [4, 6, 7]]


def test_instances_are_placed_within_their_node(scene):
    instancing = {"EXT_mesh_gpu_instancing": {"attributes": {"TRANSLATION": 2, "ROTATION": 3}}}
    node = {"mesh": 0, "scale": [2, 2, 2], "extensions": instancing}
    mesh = scene(nodes=[node], extensionsRequired=[*instancing, "KHR_texture_basisu"])
    assert mesh.vertices[[2, 6]].tolist() == [[2, 2, 10], [-2, -2, 14]]
    assert len(mesh.faces) == 4


def test_a_sparse_morph_target_is_weighed_in(scene):
    places = {"bufferView": 0, "byteOffset": 50, "componentType": 5123}
    sparse = {"count": 2, "indices": places, "values": {"bufferView": 0, "byteOffset": 56}}
    accessors = [*ACCESSORS, {"componentType": 5126, "count": 4, "type": "VEC3", "sparse": sparse}]
    mesh = scene([FAN | {"targets": [{"POSITION": 4}]}], nodes=[{"mesh": 0, "weights": [0.5]}], accessors=accessors)
    assert mesh.vertices[:, 2].tolist() == [0, 2.5, 3.5, 0]


def test_interleaved_vertices(scene):
    views = [{"buffer": 0, "byteLength": len(BUFFER), "byteStride": 16}]
    mesh = scene(bufferViews=views, accessors=[ACCESSORS[0] | {"count": 3}])
    assert mesh.vertices.tolist() == [[0, 0, 0], [0, 0, 1], [0, 0, 1]]


def test_a_tree_of_turned_and_mirrored_nodes_agrees_with_trimesh(scene, tmp_path):
    rng = np.random.default_rng(0)
    nodes = [
        {"mesh": 0, "rotation": (q / np.linalg.norm(q)).tolist(), "translation": q[:3].tolist()}
        for q in rng.normal(size=(5, 4))
    ]
    nodes[0]["children"], nodes[2]["children"], nodes[3]["children"], nodes[3]["scale"] = [1, 2], [3], [4], [-1, 2, 3]
    mesh = scene([FAN | {"mode": 5}] * 2, nodes=nodes)
    theirs = trimesh.load_scene(tmp_path / "scene/a.glb", process=False).to_mesh()
    np.testing.assert_allclose(mesh.vertices, theirs.vertices, atol=1e-11)
    assert mesh.faces.tolist() == theirs.faces.tolist()


@pytest.mark.parametrize("uri", [EMBEDDED, "my%20data/a.bin"])
def test_buffers_may_be_embedded_or_in_files(scene, tmp_path, uri):
    (tmp_path / "scene/my data").mkdir(parents=True)
    (tmp_path / "scene/my data/a.bin").write_bytes(BUFFER)
    assert scene(uri=uri).vertices.tolist() == SQUARE


def test_no_buffer_is_read_from_outside_the_folder(scene, tmp_path):
    (outside := tmp_path / "a.bin").write_bytes(BUFFER)
    (tmp_path / "scene").mkdir()
    (tmp_path / "scene/link.bin").symlink_to(outside)
    for uri in ["../a.bin", "%2E%2E/a.bin", str(outside), outside.as_uri(), "link.bin"]:
        with pytest.raises(MtutError, match="outside its folder"):
            scene(uri=uri)


DOUBLING = [{"children": [n + 1, n + 1]} for n in range(60)] + [{}]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"uri": "a.bin"}, "'a.bin' is missing"),
        ({"uri": EMBEDDED[:-100]}, "cut off"),
        ({"extensionsRequired": ["ACME_displacement"]}, "needs the extension 'ACME_displacement'"),
        ({"extensionsUsed": ["KHR_draco_mesh_compression"]}, "compressed"),
        ({"asset": {"version": "1.0"}}, "glTF 1"),
        ({"primitives": [FAN | {"mode": 0}]}, "no triangles"),
        ({"primitives": [FAN | {"indices": 1}], "accessors": [ACCESSORS[0] | {"count": 3}, ACCESSORS[1]]}, "range"),
        ({"nodes": [{"children": [0]}]}, "loop"),
        ({"accessors": [{"componentType": 5126, "count": 10**12, "type": "VEC3"}]}, "unpacks to over"),
        ({"nodes": DOUBLING}, "unpacks to over"),
    ],
)
def test_refusals_name_their_cause(scene, monkeypatch, changes, cause):
    monkeypatch.setattr("mtut.mesh.io.gltf.MAX_ROWS", 500_000)
    with pytest.raises(MtutError, match=cause):
        scene(**changes)
