import shutil
from collections import Counter
from dataclasses import replace

import pytest
import trimesh

from mtut import MtutError
from mtut.datasets import load_dataset
from mtut.datasets.toy import creature


def names(examples):
    return [f"{example.label}/{example.path.name}" for example in examples]


def lay_out(root, *files):
    for file in files:
        (root / file).parent.mkdir(parents=True, exist_ok=True)
        (root / file).touch()
    return root


def test_a_plain_folder_gets_a_seeded_stratified_split(folder):
    lay_out(folder, ".DS_Store", "ball/._0.obj", "ball/0.mtl", "__MACOSX/ball/0.obj", "notes/readme.txt")
    data = load_dataset(folder)
    assert data.classes == ["ball", "ring"]
    assert ([e.label for e in data.test], len(data.train)) == (["ball", "ring"], 8)
    assert names(load_dataset(folder).test) == names(data.test)
    assert len({tuple(names(load_dataset(folder, seed).test)) for seed in range(4)}) > 1


def test_a_copy_in_another_format_and_other_units_stays_with_its_original(folder):
    for path in list(folder.glob("*/*.obj")):
        trimesh.load_mesh(path).apply_scale(25.4).export(path.with_name(f"{path.stem} in mm.stl"))
    for seed in range(5):
        test = load_dataset(folder, seed).test
        assert list(Counter((example.label, example.path.name[0]) for example in test).values()) == [2, 2]


@pytest.mark.parametrize("seed", range(5))
def test_copies_stay_on_one_side(folder, seed):
    for path in list(folder.glob("*/*.obj")):
        shutil.copy(path, path.with_name(f"copy of {path.name}"))
    data = load_dataset(folder, seed).with_validation(0.25, seed)
    digests = [{e.mesh.digest for e in part} for part in (data.train, data.validation, data.test)]
    assert [len(part) for part in digests] == [6, 2, 2]
    assert len(set.union(*digests)) == 10


@pytest.mark.parametrize("pattern", ["{label}/{split}/{n}.obj", "{split}/{label}/{n}.obj", "{label}/{split}/x/{n}.obj"])
def test_split_folders_are_obeyed_even_with_a_class_called_train(tmp_path, pattern):
    splits = enumerate(["train", "Test", "val"])
    files = [pattern.format(label=label, split=s, n=n) for n, s in splits for label in ("train", "car")]
    data = load_dataset(lay_out(tmp_path, *files))
    for n, part in enumerate([data.train, data.test, data.validation]):
        assert names(part) == [f"car/{n}.obj", f"train/{n}.obj"]


def test_a_class_called_train_in_a_plain_folder(folder):
    (folder / "ring").rename(folder / "train")
    assert load_dataset(folder).classes == ["ball", "train"]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (["notes.txt"], "no mesh files"),
        (["a.obj"], "has no class"),
        (["train/a.obj", "test/b.obj"], "has no class"),
        (["cat/train/a.obj", "cat/b.obj"], "b.obj: other meshes are in train"),
        (["train/cat/a.obj", "test/cat/b.obj", "spare/cat/c.obj"], "spare: beside test/, only train"),
        (["cat/a.obj", "cat/b.obj.gz"], "b.obj.gz: convert"),
        (["cat/a.obj", "cat/b.fbx"], "b.fbx: convert"),
        (["cat/a.obj"], "a.obj: the file is empty"),
    ],
)
def test_an_unclear_folder_is_refused(tmp_path, files, cause):
    with pytest.raises(MtutError, match=cause):
        load_dataset(lay_out(tmp_path, *files))


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(MtutError, match="shrec11-10"):
        load_dataset("shrec")


def test_toy_shapes_are_closed_distinct_and_seeded(toy):
    meshes = [example.mesh for example in toy.train + toy.test]
    assert len({mesh.digest for mesh in meshes}) == 96
    assert all((mesh.edge_degrees == 2).all() and len(mesh.faces) == 500 for mesh in meshes)
    assert creature("bird", 3)[0].digest == creature("bird", 3)[0].digest


def test_shrec11_splits(real):
    official, first, second = real("shrec11"), real("shrec11-10", 0), real("shrec11-10", 1)
    assert (len(official.classes), len(official.train), len(official.test)) == (30, 480, 120)
    assert set(Counter(names(first.train + first.test)).values()) == {1}
    for part in (first.train, first.test):
        assert set(Counter(example.label for example in part).values()) == {10}
    assert names(first.test) != names(second.test)


def test_cubes(real):
    cubes = real("cubes")
    assert (len(cubes.classes), len(cubes.train), len(cubes.test)) == (22, 3722, 659)


def test_validation_keeps_each_engraved_silhouette_on_one_side(real):
    data = real("cubes")
    data = replace(data, train=[e for e in data.train if e.label in ("bat", "key")]).with_validation(0.12, 0)
    train, validation = ({e.path.stem[:-1].rstrip("_") for e in part} for part in (data.train, data.validation))
    assert (len(train), len(validation), train & validation) == (30, 4, set())


def test_a_folder_below_the_class_is_the_subclass(folder):
    (folder / "ring" / "thin").mkdir()
    shutil.move(folder / "ring" / "0.obj", folder / "ring" / "thin")
    data = load_dataset(folder)
    assert {(e.label, e.subclass) for e in data.train + data.test} == {("ball", None), ("ring", None), ("ring", "thin")}
