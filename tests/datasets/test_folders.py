"""Folders whose split is in lists, and folder names that need care."""

import pytest
import trimesh

from mtut import MtutError
from mtut.datasets import load_dataset


def names(examples):
    return [f"{example.path.parent.name}/{example.path.stem}" for example in examples]


@pytest.fixture
def molecules(tmp_path, lumpy):
    """`off/` and `labels/`, with a label for each vertex, and two lists."""
    for name in ("off", "labels"):
        (tmp_path / name).mkdir()
    for seed, name in enumerate("abc"):
        mesh = lumpy(seed)
        trimesh.Trimesh(mesh.vertices, mesh.faces).export(tmp_path / f"off/{name}.off")
        (tmp_path / f"labels/{name}.txt").write_text("-1\n" * 12 + "4\n" * 15 + "10\n" * 15)
    (tmp_path / "train.txt").write_text("c.off\nb.off\n\n")
    (tmp_path / "test.txt").write_text("a.off\n")
    return tmp_path


@pytest.mark.parametrize("line", ["a.off", "a", "off/a.off", ".\\off\\a.off", "\ufeffoff/a \r\n"])
def test_lists_give_the_split(molecules, line):
    (molecules / "test.txt").write_bytes(line.encode())
    data = load_dataset(molecules)
    assert (names(data.train), names(data.test)) == (["off/b", "off/c"], ["off/a"])
    assert (data.segment, data.drawn, data.classes) == (True, False, ["4", "10"])


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("test.txt", "z.off", "test.txt: 'z.off' names 0 meshes"),
        ("test.txt", "b", "'b.off' is in another list"),
        ("train.txt", "", "names no meshes"),
    ],
)
def test_bad_lists(molecules, name, text, cause):
    (molecules / name).write_text(text)
    with pytest.raises(MtutError, match=cause):
        load_dataset(molecules)


def test_lists_split_class_folders_and_leave_out_the_rest(folder, capsys):
    for name, text in [("train", "ball/0\nring/0"), ("val", "ring/1"), ("test", "ball/1")]:
        (folder / f"{name}.txt").write_text(text)
    data = load_dataset(folder)
    assert names(data.train + data.validation + data.test) == ["ball/0", "ring/0", "ring/1", "ball/1"]
    assert "left out 6 of the meshes" in capsys.readouterr().err
    (folder / "test.txt").write_text("1.obj")
    with pytest.raises(MtutError, match="names 2 meshes"):
        load_dataset(folder)


def test_a_class_may_be_called_off_and_accents_are_composed(folder):
    (folder / "ball").rename(folder / "off")
    (folder / "ring").rename(folder / "e\u0301crou")
    assert load_dataset(folder).classes == ["off", "\u00e9crou"]


def test_a_gltf_counts_unless_it_has_been_converted(folder):
    files = trimesh.exchange.gltf.export_gltf(trimesh.creation.box().scene(), embed_buffers=True)
    for name in ("0.gltf", "box.gltf"):
        (folder / "ball" / name).write_bytes(files["model.gltf"])
    data = load_dataset(folder)
    assert [e.path.name for e in data.train + data.test if e.path.suffix == ".gltf"] == ["box.gltf"]
