import struct

import numpy as np
import pytest
import trimesh

from mtut import MtutError
from mtut.mesh import info, load, read, shapes, write_obj
from mtut.mesh.io import files

# A house: a square floor, listed second, and four roof triangles. Its volume is 1/3.
POINTS = [[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0], [0.5, 0.5, 1]]
POLYGONS = [[0, 1, 4], [0, 3, 2, 1], [1, 2, 4], [2, 3, 4], [3, 0, 4]]
TRIANGLES = [[0, 1, 4], [0, 3, 2], [0, 2, 1], [1, 2, 4], [2, 3, 4], [3, 0, 4]]


def rows(table, before="", after=""):
    return "".join(before.format(len(row)) + " ".join(map(str, row)) + after + "\n" for row in table)


def ply(encoding):
    header = (
        f"ply\nformat {encoding} 1.0\ncomment café\nelement vertex 5\nproperty uchar red\nproperty float x\n"
        "property float y\nproperty float32 z\nelement face 5\nproperty int flags\n"
        "property list uchar int vertex_indices\nproperty uchar red\nend_header\n"
    ).encode()
    if encoding == "ascii":
        return header + (rows(POINTS, "9 ") + rows(POLYGONS, "7 {} ", " 255")).encode()
    order = "<" if "little" in encoding else ">"
    body = [struct.pack(f"{order}B3f", 10, *point) for point in POINTS]
    body += [struct.pack(f"{order}iB{len(face)}iB", 7, len(face), *face, 255) for face in POLYGONS]
    return header + b"".join(body)


OBJ = rows(POINTS, "v ") + rows([[i + 1 for i in face] for face in POLYGONS], "f ")
OFF = "OFF\n5 5 0\n" + rows(POINTS) + rows(POLYGONS, "{} ")
COFF = "COFF\n5 5 0\n" + rows(POINTS, "", " 9 9 9 255") + rows(POLYGONS, "{} ")


def binary_off(order, colour=()):
    """`colour` is Geomview's count of colour values, and then those."""
    body = [struct.pack(f"{order}3f", *point) for point in POINTS]
    tail = struct.pack(f"{order}i{len(colour) - 1}f", *colour) if colour else b""
    body += [struct.pack(f"{order}{len(face) + 1}i", len(face), *face) + tail for face in POLYGONS]
    return b"OFF BINARY\n" + struct.pack(f"{order}3i", 5, 5, 0) + b"".join(body)


def text_ply(body, vertex="", face="element face 5\n"):
    xyz = "".join(f"property float {axis}\n" for axis in "xyz")
    indices = "property list uchar int vertex_indices\n"
    return f"ply\nformat ascii 1.0\nelement vertex 5\n{vertex}{xyz}{face}{indices}end_header\n{body}"


BODY = rows(POINTS) + rows(POLYGONS, "{} ")
LISTS_FIRST = text_ply(
    rows(POINTS[:2], "2 7 7 ") + rows(POINTS[2:], "0 ") + rows(POLYGONS, "3 4 3 2 {} "),
    vertex="property list uchar int near\n",
    face="element face 5\nproperty list uchar float texcoord\n",
)
HOUSE = trimesh.Trimesh(POINTS, TRIANGLES)
SAME_HOUSE = {
    "plain.obj": OBJ,
    "UPPER.OBJ": OBJ,
    "bom and crlf.obj": "\ufeff" + OBJ.replace("\n", "\r\n"),
    "old mac.obj": OBJ.replace("\n", "\r"),
    "tabs.obj": "  " + OBJ.replace(" ", " \t").replace("\n", " # note\n\n\t"),
    "latin1.obj": "# café\n".encode("latin1") + OBJ.encode(),
    "continued.obj": OBJ.replace("f 1 4", "f 1 \\\n 4"),
    "comment ends in backslash.obj": "# C:\\models\\\n" + OBJ,
    "colours and slashes.obj": rows(POINTS, "v ", " 1 0 0")
    + "vt 0 0\nvn 0 0 1\n"
    + "".join(f"usemtl m{n % 2}\nf {' '.join(f'{i - 5}/1/1' for i in f)}\n" for n, f in enumerate(POLYGONS)),
    "plain.off": OFF,
    "glued.off": "\n" + OFF.replace("OFF\n", "OFF"),
    "spaced.off": "# hello\n" + OFF.replace(" ", "  ").replace("\n", "\r\n\r\n"),
    "coloured.off": "COFF\n5 5 0\n" + rows(POINTS, "", " 9 9 9 255") + rows(POLYGONS, "{} ", " 0.5 0.5 0.5"),
    "text.ply": ply("ascii"),
    "crlf.ply": ply("ascii").replace(b"\n", b"\r\n"),
    "little.ply": ply("binary_little_endian"),
    "big.ply": ply("binary_big_endian"),
    "folder name.obj": OBJ.replace("f 1 2 5", "usemtl C:\\wood\\\nf 1 2 5"),
    "old keyword.obj": OBJ.replace("f 1 4", "fo 1 4"),
    "utf16.obj": OBJ.encode("utf-16"),
    "no keyword.off": OFF.removeprefix("OFF\n"),
    "no edge count.off": OFF.replace("5 5 0", "5 5"),
    "remark.off": OFF.replace("5 5 0", "5 5 0 a house"),
    "one line.off": OFF.replace("\n", " "),
    "one column.off": OFF.replace(" ", "\n"),
    "one coloured line.off": COFF.replace("\n", " "),
    "moved break.off": OFF.replace("0 0 0\n1 0 0\n", "0 0\n0 1 0 0\n"),
    "geomview.off": binary_off(">", [0]),
    "geomview coloured.off": binary_off(">", [3, 0.5, 0.5, 0.5]),
    "little.off": binary_off("<"),
    "big.off": binary_off(">"),
    "one line.ply": text_ply(BODY.replace("\n", " ")),
    "one column.ply": text_ply(BODY.replace(" ", "\n")),
    "lists first.ply": LISTS_FIRST,
    "comment.ply": ply("ascii").replace("café".encode(), b"see end_header"),
    "cr before a line feed.ply": ply("binary_little_endian").replace(b"\n", b"\r", 13),
}


@pytest.fixture
def saved(tmp_path):
    def save(name, content):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


@pytest.mark.parametrize("name", SAME_HOUSE)
def test_every_spelling_gives_the_same_mesh_in_file_order(saved, name):
    mesh = load(saved(name, SAME_HOUSE[name]))
    assert mesh.vertices.tolist() == POINTS
    assert mesh.faces.tolist() == TRIANGLES
    assert mesh.origin.tolist() == [0, 1, 1, 2, 3, 4]
    assert mesh.origin[mesh.stand_in].tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("kind", ["stl", "stl_ascii", "glb", "ply", "off", "obj"])
def test_files_written_by_trimesh(saved, kind):
    mesh = load(saved(f"house.{kind[:3]}", HOUSE.export(file_type=kind)))
    assert len(mesh.vertices) == 5
    np.testing.assert_allclose(mesh.vertices[mesh.faces], HOUSE.triangles, atol=1e-7)


def test_binary_stl_that_starts_like_text(saved):
    assert len(load(saved("a.stl", b"solid" + HOUSE.export(file_type="stl")[5:])).faces) == 6


STL, TEXT_STL = HOUSE.export(file_type="stl"), HOUSE.export(file_type="stl_ascii")
ODD_STL = {
    "spaced ends": TEXT_STL.replace("end", "end "),
    "end solid": TEXT_STL.replace("endsolid", "END SOLID"),
    "one line": TEXT_STL.replace("\n", " "),
    "one column": TEXT_STL.replace(" ", "\n"),
    "no count": STL[:80] + bytes(4) + STL[84:],
    "padded": STL + bytes(128),
    "attributes": STL[:84] + b"".join(STL[at : at + 48] + b"\3\0abc" for at in range(84, len(STL), 50)),
}


@pytest.mark.parametrize("name", ODD_STL)
def test_harmless_oddities_of_stl(saved, name):
    assert read(saved("a.stl", ODD_STL[name])).vertices.tolist() == HOUSE.triangles.reshape(-1, 3).tolist()


@pytest.mark.parametrize("binary", [False, True])
def test_triangle_strips_alternate_and_restart(saved, binary):
    strips = [[0, 1, 2, 3, 4, -1, 4, 0, -1, 1, 0, 4, 3], [2, 1, 4]]
    content = text_ply("" if binary else rows(POINTS) + rows(strips, "{} "), face="element tristrips 2\n").encode()
    if binary:
        content = content.replace(b"ascii", b"binary_little_endian") + np.array(POINTS, "<f4").tobytes()
        content += b"".join(struct.pack(f"<B{len(strip)}i", len(strip), *strip) for strip in strips)
    expected = [[0, 1, 2], [2, 1, 3], [2, 3, 4], [1, 0, 4], [4, 0, 3], [2, 1, 4]]
    assert read(saved("a.ply", content)).faces.tolist() == expected


def test_negative_indices_count_back_from_where_they_stand(saved):
    mesh = read(saved("a.obj", "v 0 0 0\nv 1 0 0\nv 0 1 0\nf -3 -2 -1\no next\nv 0 0 1\nf -4 -3 -1\n"))
    assert mesh.faces.tolist() == [[0, 1, 2], [0, 1, 3]]


def test_glb_instances_are_placed(saved):
    scene = trimesh.Scene()
    scene.add_geometry(HOUSE, geom_name="house")
    scene.graph.update("copy", geometry="house", matrix=trimesh.transformations.translation_matrix([5, 0, 0]))
    path = saved("street.glb", scene.export(file_type="glb"))
    assert info(path)["components"] == 2
    assert load(path).vertices[:, 0].max() == 6


@pytest.mark.parametrize("start", range(6))
@pytest.mark.parametrize("way", [1, -1])
def test_a_concave_polygon_keeps_its_area_and_winding(saved, start, way):
    letter_l = np.roll([[0, 0, 0], [2, 0, 0], [2, 1, 0], [1, 1, 0], [1, 2, 0], [0, 2, 0]], start, axis=0)[::way]
    mesh = read(saved("l.obj", rows(letter_l, "v ") + "f 1 2 3 4 5 6\n"))
    assert mesh.areas.sum() == pytest.approx(3)
    assert mesh.area_vectors.sum(axis=0) == pytest.approx([0, 0, 3 * way])
    assert mesh.areas[mesh.stand_in[0]] == mesh.areas.max()


BAD = [
    ("a.obj", "", "empty"),
    ("a.txt", OBJ, "not a mesh format"),
    ("a.obj", "<html>Not found</html>", "not an OBJ"),
    ("a.obj", rows(POINTS, "v "), "point cloud"),
    ("a.obj", OBJ.replace("0.5 0.5", "nan 0.5"), "vertex 4 .* NaN"),
    ("a.obj", OBJ.replace("0.5", "0,5"), "decimal points"),
    ("a.obj", OBJ + "f 1 2 9\n", "face 5 .* out of range"),
    ("a.obj", OBJ + "f 0 1 2\n", "face 5 .* out of range"),
    ("a.obj", OBJ + "f 1 2 -9\n", "face 5 .* out of range"),
    ("a.obj", OBJ + "f 1 2", "fewer than three"),
    ("a.obj", OBJ + "f 1 2 x", "not valid OBJ"),
    ("a.obj", "v 0 0 0\nv 1 0 0\nv 2 0 0\nf 1 2 3", "zero area"),
    ("a.obj", "v 0 0 0\nv 0 0 0\nv 2 0 0\nf 1 2 3", "distinct corners"),
    ("a.off", OFF[:-8], "cut off"),
    ("a.off", OFF[:-3], "cut off"),
    ("a.off", OFF + "3 0 1 2\n", "longer than"),
    ("a.off", binary_off("<")[:-4], "cut off"),
    ("a.off", binary_off(">", [0])[:-4], "cut off"),
    ("a.off", b"OFF BINARY\n" + b"\xff" * 99, "cut off"),
    ("a.off", OFF.replace("\n", " ")[:-3], "cut off"),
    ("a.off", OFF.replace(" ", "\n")[:-8], "cut off"),
    ("a.off", OFF.replace("5 5 0", "99999999999 99999999999 0"), "cut off"),
    ("a.off", OFF.replace("3 0 1 4", "3 0 1.5 4"), "whole numbers"),
    ("a.off", "OFF\n5 0 0\n" + rows(POINTS), "point cloud"),
    ("a.off", "4" + OFF, "4OFF"),
    ("a.ply", LISTS_FIRST[:-3], "cut off"),
    ("a.ply", LISTS_FIRST + "3 0 1 2\n", "longer than"),
    ("a.ply", LISTS_FIRST.replace("2 7 7", "99999999999 7 7"), "cut off"),
    ("a.ply", text_ply(BODY.replace("\n", " "))[:-3], "cut off"),
    ("a.ply", text_ply(BODY).replace("vertex_indices", "corners"), "vertex_indices"),
    ("a.stl", TEXT_STL[: TEXT_STL.index("endsolid")], "cut off"),
    ("a.stl", TEXT_STL + TEXT_STL[:60], "cut off"),
    ("a.stl", ODD_STL["no count"][:-10], "cut off"),
    ("a.stl", STL + STL[84:], "longer than"),
    ("a.off", OBJ, "not an OFF"),
    ("a.ply", ply("ascii")[:-15], "cut off"),
    ("a.ply", ply("binary_little_endian")[:-3], "cut off"),
    ("a.ply", ply("binary_little_endian").replace(b"face 5", b"face 99999999999"), "cut off"),
    ("a.ply", trimesh.PointCloud(POINTS).export(file_type="ply"), "point cloud"),
    ("a.stl", HOUSE.export(file_type="stl")[:-50], "cut off"),
    ("a.stl", (HOUSE.export(file_type="stl_ascii") * 2)[:-60], "cut off"),
    ("a.glb", HOUSE.export(file_type="glb")[:-10], "cut off"),
]


@pytest.mark.parametrize(("name", "content", "cause"), BAD, ids=[f"{name} {cause}" for name, _, cause in BAD])
def test_a_bad_file_gives_one_line_with_its_name_and_the_cause(saved, name, content, cause):
    path = saved(name, content)
    with pytest.raises(MtutError, match=cause) as caught:
        load(path)
    assert str(caught.value).startswith(f"{path}: ")
    assert "\n" not in str(caught.value)


def test_missing_and_oversized_files(saved, tmp_path, monkeypatch):
    with pytest.raises(MtutError, match="nowhere.obj: No such file"):
        load(tmp_path / "nowhere.obj")
    monkeypatch.setattr(files, "MAX_BYTES", 10)
    with pytest.raises(MtutError, match="over the limit"):
        load(saved("a.obj", OBJ))


def test_info_counts_defects(saved):
    facts = info(saved("a.obj", OBJ.replace("f 1 2 5", "f 2 1 5") + "v 9 9 9\nf 2 3 5\nf 1 1 2\n"))
    expected = {"vertices": 5, "faces": 7, "components": 1, "file_vertices": 6, "file_faces": 7}
    expected |= {"repeated_faces": 1, "flipped_faces": 1, "watertight_after_repair": True}
    assert facts.items() >= expected.items()
    assert facts["area"] == pytest.approx(1 + 5**0.5)


def test_write_obj_loses_nothing(tmp_path):
    write_obj(tmp_path / "a.obj", shapes.icosphere(1))
    assert load(tmp_path / "a.obj").digest == shapes.icosphere(1).digest


def test_a_cube_as_loose_triangles_or_as_quads(tmp_path):
    cube = trimesh.creation.box()
    cube.export(tmp_path / "cube.stl")
    quads = ["1 2 4 3", "5 7 8 6", "1 5 6 2", "3 4 8 7", "1 3 7 5", "2 6 8 4"]
    lines = [f"v {x} {y} {z}" for x, y, z in cube.vertices] + ["vt 0 0", "vn 0 0 1"]
    lines += ["f " + " ".join(f"{int(n) - 9}/-1/-1" for n in quad.split()) for quad in quads]
    (tmp_path / "cube.obj").write_text("\n".join(lines))
    for name, stored in [("cube.stl", (36, 12)), ("cube.obj", (8, 6))]:
        facts = info(tmp_path / name)
        assert (facts["file_vertices"], facts["file_faces"]) == stored
        assert [facts[key] for key in ("vertices", "faces", "components", "area")] == [8, 12, 1, 6]
