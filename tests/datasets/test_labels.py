"""Part labels in every form that people make them."""

import numpy as np
import pytest

from mtut import MtutError
from mtut.datasets import load_dataset
from mtut.mesh import read, shapes, write_obj
from mtut.mesh.io.ply import labelled_ply
from mtut.training import load_run, train

# A pyramid: five vertices, a square base and four triangles. So faces and vertices are told apart by a sixth vertex.
POINTS = "v 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\nv 0.4 0.5 1\nv 9 9 9\n"
FACES = ["f 4 3 2 1\n", "f 1 2 5\n", "f 2 3 5\n", "f 3 4 5\n", "f 4 1 5\n"]
PYRAMID = POINTS + "".join(FACES)
PLY = "ply\nformat ascii 1.0\nelement vertex 4\n{}{}element face 2\n{}end_header\n{}"
XYZ, RGB = (
    "".join(f"property {kind} {n}\n" for n in names.split())
    for kind, names in [("float", "x y z"), ("uchar", "red green blue")]
)
CORNERS = "property list uchar int vertex_indices\n"


def parts_in(folder, files, **options):
    """The part of each face of the folder's one mesh."""
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    data = load_dataset(folder, **options)
    assert data.segment
    return [data.classes[n] if n >= 0 else None for n in data.train[0].truth.faces]


@pytest.mark.parametrize("name", ["a.txt", "a.seg", "a.labels", "a_labels.txt", "a.faces.txt", "labels/a.txt"])
@pytest.mark.parametrize(
    "text",
    [
        "0\n10\n10\n-1\n2\n",
        "\ufeff0\r\n10 \r\n\t10\r\n-1\r\n2\r\n\r\n",
        "0\n10\n10\n-1\n2".encode("utf-16"),
        "0 10 10 -1 2",
        "[0, 10, 10, -1, 2]",
        "# parts\n0.000000e+00\n1.000000e+01\n10.0\n-1.000000e+00\n2\n",
    ],
)
def test_one_number_a_face(tmp_path, name, text):
    assert parts_in(tmp_path, {"a.obj": PYRAMID, name: text}) == ["0", "10", "10", None, "2"]
    assert load_dataset(tmp_path).classes == ["0", "2", "10"]


def test_names_a_heading_and_a_folder_of_meshes(tmp_path):
    files = {"meshes/a.obj": PYRAMID, "labels/a.txt": "unlabelled\ncôté  est\nroof\nroof\n-\n".encode("cp1252")}
    assert parts_in(tmp_path, files) == [None, "côté est", "roof", "roof", None]
    assert parts_in(tmp_path, {"labels/a.txt": "label\n1\n1\n2\n2\n1\n"}) == list("11221")


def test_a_face_takes_the_commonest_label_of_its_corners(tmp_path):
    # The base's corners are b, a, b, c. The first triangle's all differ, so its first corner decides.
    assert parts_in(tmp_path, {"a.obj": PYRAMID, "a.txt": "c\nb\na\nb\na\nc"}) == list("bcaab")


def test_as_many_faces_as_vertices_needs_a_name(tmp_path):
    files = {"a.obj": PYRAMID.replace("v 9 9 9\n", ""), "a.txt": "1\n1\n1\n2\n2"}
    with pytest.raises(MtutError, match=r"a.txt: .*NAME.faces.txt or NAME.vertices.txt"):
        parts_in(tmp_path, files)
    assert parts_in(tmp_path, {"a.vertices.txt": files["a.txt"]}) == list("11122")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1\n1\n2\n2\n", "4 labels, but the mesh has 5 faces and 6 vertices"),
        ("0,1\n1,1\n2,2\n3,2\n4,1\n", "one label and nothing else"),
        ("0.5\n1\n1\n1\n2", "0.5 is no label"),
        ("", "no labels"),
        ("-1\n" * 5, "no face is labelled"),
    ],
)
def test_a_bad_label_file_is_named(tmp_path, text, cause):
    with pytest.raises(MtutError, match=f"a.txt: .*{cause}"):
        parts_in(tmp_path, {"a.obj": PYRAMID, "a.txt": text})


@pytest.mark.parametrize("word", ["g", "o", "usemtl"])
def test_groups_objects_and_materials(tmp_path, word):
    text = POINTS + "{0}{w} left side # note\n{1}{w} Material #25\n{2}{3}{w} left side\n{4}".format(*FACES, w=word)
    assert parts_in(tmp_path, {"a.obj": text}) == [None, "left side", "Material #25", "Material #25", "left side"]


def test_groups_beside_materials_need_a_choice_which_parts_csv_can_rename(tmp_path):
    files = {"a.obj": POINTS + "g low\nusemtl wood\n{}g high\n{}{}usemtl wood.001\n{}usemtl tin\n{}".format(*FACES)}
    with pytest.raises(MtutError, match="both groups and materials .* labels="):
        parts_in(tmp_path, files)
    assert parts_in(tmp_path, {}, labels="groups") == ["low", *["high"] * 4]
    renaming = {"parts.csv": "label,part\nwood.001,wood\ntin,\n"}
    assert parts_in(tmp_path, renaming, labels="materials") == [*["wood"] * 4, None]


@pytest.mark.parametrize(
    "text",
    [
        PLY.format(XYZ, "", CORNERS + RGB, "0 0 0\n1 0 0\n1 1 0\n0 1 1\n3 0 1 2 255 0 0\n3 0 2 3 0 16 255\n"),
        PLY.format(XYZ, "", RGB + CORNERS, "0 0 0\n1 0 0\n1 1 0\n0 1 1\n255 0 0 3 0 1 2\n0 16 255 3 0 2 3\n"),
        PLY.format(XYZ, RGB, CORNERS, "0 0 0 255 0 0\n1 0 0 255 0 0\n1 1 0 0 16 255\n0 1 1 0 16 255\n3 0 1 2\n3 0 2 3"),
    ],
)
def test_colours_on_faces_or_vertices(tmp_path, text):
    assert parts_in(tmp_path, {"a.ply": text}) == ["#ff0000", "#0010ff"]


def test_a_written_ply_keeps_its_polygons_and_trimesh_sees_its_colours(tmp_path):
    import trimesh

    (tmp_path / "source.obj").write_text(PYRAMID)
    colours = np.array([[n, 0, 255] for n in (1, 2, 2, 3, 1)], np.uint8)
    (folder := tmp_path / "set").mkdir()
    files = {"a.ply": labelled_ply(read(tmp_path / "source.obj"), "faces", colours, np.arange(5), np.ones(5))}
    assert parts_in(folder, files) == [f"#0{n}00ff" for n in (1, 2, 2, 3, 1)]
    (tmp_path / "tet.ply").write_bytes(
        labelled_ply(tet := shapes.tetrahedron(), "faces", colours[:4], np.arange(4), np.ones(4))
    )
    theirs = trimesh.load_mesh(tmp_path / "tet.ply", process=False)
    assert (theirs.faces == tet.faces).all() and (theirs.visual.face_colors[:, :3] == colours[:4]).all()


def test_notes_beside_meshes_in_class_folders_are_not_labels(folder):
    (folder / "ball/0.txt").write_text("scanned on Monday")
    assert load_dataset(folder).classes == ["ball", "ring"]


def test_parts_that_no_two_meshes_share_are_refused(tmp_path):
    files = {f"{n}.obj": POINTS + "g a{n}\n{}{}g b{n}\n{}{}{}".format(*FACES, n=n) for n in range(3)}
    with pytest.raises(MtutError, match="do not share their parts' names"):
        parts_in(tmp_path, files)


def test_an_obj_and_one_integer_a_face_train(tmp_path, lumpy):
    for seed in range(6):
        write_obj(tmp_path / f"{seed}.obj", mesh := lumpy(seed, shapes.icosphere(2)))
        labels = np.where(np.abs(mesh.centres[:, 0]) > 0.9, 7, 3)
        np.savetxt(tmp_path / f"{seed}.txt", np.where(np.arange(len(labels)) % 4, labels, -1))
    train("hmc", tmp_path, tmp_path / "run", epochs=20)
    run = load_run(tmp_path / "run")
    assert run.classes == ["3", "7"]
    assert run.evaluate(tmp_path)["accuracy"] > 0.85


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("label\n1\n2\n2\n1\n1", "1 2 2 1 1"),
        ("nan\n1\n2\n2\nNA", "- 1 2 2 -"),
        ("1st\n1 2\ndefault\n5", "1st 1st - - default"),
        ("脚\nleg\n脚\nleg\n#N/A", "脚 leg 脚 leg -"),
    ],
)
def test_a_label_for_each_face_is_told_from_lists_of_faces(tmp_path, text, parts):
    assert [part or "-" for part in parts_in(tmp_path, {"a.obj": PYRAMID, "a_labels.txt": text})] == parts.split()


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"a.obj": PYRAMID, "a.txt": "Seat\nseat\nleg\nleg\nleg"}, "are '.eat' and '.eat' one part"),
        ({"train/a.obj": PYRAMID, "test/a.obj": PYRAMID, "labels/a.txt": "1 1 2 2 1"}, "would label both"),
        (dict.fromkeys(["train/a.obj", "test/b.obj", "predicted/b.obj"], PYRAMID), "predicted: beside"),
    ],
)
def test_doubtful_folders_are_refused(tmp_path, files, cause):
    with pytest.raises(MtutError, match=cause):
        parts_in(tmp_path, files)


def square(vertex="", face="", on_vertices=("",) * 4, on_faces=("",) * 2):
    """A PLY of two triangles with further properties, and each row's values for them."""
    rows = zip(["0 0 0", "1 0 0", "1 1 0", "0 1 1", "3 0 1 2", "3 0 2 3"], [*on_vertices, *on_faces], strict=True)
    return PLY.format(XYZ, vertex, CORNERS + face, "".join(f"{row} {values}\n" for row, values in rows))


@pytest.mark.parametrize(
    ("properties", "values"),
    [
        (RGB.replace("uchar", "ushort"), ["65535 0 0", "0 4112 65535"]),
        (RGB.replace("uchar", "ushort"), ["255 0 0", "0 16 255"]),
        (RGB.replace("uchar ", "float diffuse_"), ["1 0 0", "0 0.0627 1"]),
    ],
)
def test_colours_of_any_depth(tmp_path, properties, values):
    assert parts_in(tmp_path, {"a.ply": square(face=properties, on_faces=values)}) == ["#ff0000", "#0010ff"]


@pytest.mark.parametrize("declared", ["ushort label", "int class_id", "float scalar_Classification", "int partId"])
def test_a_label_property_comes_before_colours(tmp_path, declared):
    properties, red, blue = f"{RGB}property {declared}\n", "255 0 0 7", "0 0 255 12"
    for text in square(properties, on_vertices=[red, red, blue, blue]), square(face=properties, on_faces=[red, blue]):
        assert parts_in(tmp_path, {"a.ply": text}) == ["7", "12"]
        assert load_dataset(tmp_path).labels == "properties"
        assert parts_in(tmp_path, {}, labels="colours") == ["#ff0000", "#0000ff"]


def test_a_label_property_that_divides_nothing_leaves_the_colours(tmp_path):
    text = square(face=RGB + "property int label\n", on_faces=["255 0 0 0", "0 0 255 0"])
    assert parts_in(tmp_path, {"a.ply": text}) == ["#ff0000", "#0000ff"]


def test_odd_values_of_a_label_property(tmp_path):
    def parts(value):
        return parts_in(tmp_path, {"a.ply": square(face="property float label\n", on_faces=["2.0", value])})

    assert parts("-1") == parts("nan") == ["2", None]
    with pytest.raises(MtutError, match="a.ply: 0.5 is no label"):
        parts("0.5")
    with pytest.raises(MtutError, match="a.ply: .*cut off"):
        parts("")


@pytest.mark.parametrize("text", ["0 1 2 2 3", "0.0 1.0 2.0 2.0 3.0"])
def test_parts_csv_matches_numbers_however_written(tmp_path, capsys, text):
    files = {"a.obj": PYRAMID, "a.txt": text, "parts.csv": "label,part\n0.0,\n1.000e+00,body\n02,3.0\n"}
    assert parts_in(tmp_path, files) == [None, "body", "3", "3", "3"]
    assert not capsys.readouterr().err


def test_rows_of_parts_csv_that_match_nothing_or_clash(tmp_path, capsys):
    parts_in(tmp_path, {"a.obj": PYRAMID, "a.txt": "1 1 2 2 2", "parts.csv": "label,part\n1,leg\nlge,leg\n"})
    assert "no mesh has the label in 1 of its rows, such as 'lge'" in capsys.readouterr().err
    with pytest.raises(MtutError, match="line 3 gives the label '1.0' a second part"):
        parts_in(tmp_path, {"parts.csv": "label,part\n1,leg\n1.0,arm\n"})


def test_composed_and_decomposed_accents_are_one_name(tmp_path):
    joined, apart = "t\u00eate", "te\u0302te"
    files = {"a.obj": PYRAMID, "a.txt": f"{joined} {apart} cou cou cou"}
    assert parts_in(tmp_path, files) == [joined, joined, *["cou"] * 3]
    assert parts_in(tmp_path, {"parts.csv": f"label,part\ncou,{apart}\n"}) == [joined] * 5
    assert parts_in(tmp_path, {"parts.csv": f"label,part\n{apart},head\n"})[:2] == ["head"] * 2
    assert parts_in(tmp_path, {"parts.csv": "label,part", "a_labels.txt": f"{apart}\n1 2"})[0] == joined


def test_default_and_off_with_capitals_are_parts_in_a_label_file(tmp_path, capsys):
    files = {"a.obj": PYRAMID, "a.txt": "Default OFF lid None off"}
    assert parts_in(tmp_path, files) == ["Default", "OFF", "lid", None, None]
    assert "'off' counts as unlabelled; if it is a part, add the row off,off" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["default", "Default", "None", "off"])
def test_an_exporters_name_is_unlabelled_until_parts_csv_keeps_it(tmp_path, capsys, name):
    files = {"a.obj": POINTS + "usemtl {name}\n{}usemtl lid\n{}{}{}{}".format(*FACES, name=name)}
    assert parts_in(tmp_path, files) == [None, *["lid"] * 4]
    assert f"{name},{name}" in capsys.readouterr().err
    assert parts_in(tmp_path, {"parts.csv": f"label,part\n{name},{name}\n"}) == [name, *["lid"] * 4]
    assert not capsys.readouterr().err


def test_the_same_groups_in_another_order_are_not_silently_two_parts(tmp_path):
    with pytest.raises(MtutError, match="are '. .' and '. .' one part"):
        parts_in(tmp_path, {"a.obj": POINTS + "g a b\n{}{}g b a\n{}{}{}".format(*FACES)})
