"""Find the labelled meshes in a folder."""

import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from mtut import MtutError, prefix_errors
from mtut.datasets.dataset import SPLITS, Dataset, Example, from_splits
from mtut.datasets.labels import compose, read_lines
from mtut.datasets.parts import benchmark_label_file, label_file, parts_examples, with_parts
from mtut.datasets.predictions import choose_files, has_predicted_parts, mark_predictions
from mtut.mesh import SUFFIXES
from mtut.progress import note

OTHER_FORMATS = ".3dm .3ds .3mf .dae .fbx .iges .igs .step .stp .usd .usdz .vtk .vtp .vtu .wrl .x3d".split()  # noqa: SIM905
MESH_FOLDERS = ("meshes", *(suffix[1:] for suffix in SUFFIXES))


def read_folder(
    folder: Path, seed: int = 0, part_names: tuple[str, ...] | None = None, labels: str | None = None
) -> Dataset:
    """Read `<class>/<meshes>`, `<class>/<split>/<meshes>` or `<split>/<class>/<meshes>`; or, where the meshes
    have part labels, `<meshes>` or `<split>/<meshes>`. `labels` asks for parts from one of `parts.SOURCES`.

    Without split folders, `train.txt` and `test.txt` may list the meshes. With no test meshes, a seeded fifth of each
    class is held out.
    """
    meshes = choose_files(mesh_files(folder))
    places = {path: list(map(compose, path.relative_to(folder).parts[:-1])) for path in meshes}
    if not places:
        raise MtutError(f"{folder}: no mesh files ({', '.join(SUFFIXES)}) in any <class>/ folder")
    # The top level holds the classes (one may be called "train"), unless it holds nothing but splits.
    level = int(all(parents[0].lower() in SPLITS for parents in places.values() if parents))
    in_splits = any(name.lower() in SPLITS for parents in places.values() for name in parents[1 - level :])
    listed = {} if in_splits else _listed_splits(folder, list(places))
    places = {path: parents for path, parents in places.items() if path in listed or not listed}
    folders = {name.lower() for path in places if not has_predicted_parts(path) for name in places[path]}
    classless = folders <= {*SPLITS, *MESH_FOLDERS}
    parts = None
    if labels or classless or (level and any(map(benchmark_label_file, places))):
        parts = parts_examples(list(places), folder, part_names, labels)
    else:
        _refuse_strays(folder, {} if level else places)

    found: dict[str | None, list[Example]] = defaultdict(list)
    for at, (path, parents) in enumerate(places.items()):
        if not parts and len(parents) <= level:
            advice = "lay the folder out as <class>/<meshes>, give it part labels, or pass a CSV of file and label"
            raise MtutError(f"{path}: this mesh has no class; {advice}")
        example = parts[at] if parts else _example(path, parents.pop(level), parents)
        split = next((SPLITS[name.lower()] for name in parents if name.lower() in SPLITS), listed.get(path))
        found[split].append(example)
    if None in found and len(found) > 1:
        raise MtutError(f"{found[None][0].path}: other meshes are in train/ or test/ folders, but not this one")
    found = mark_predictions(found)
    classes = sorted({example.label for examples in found.values() for example in examples})
    return with_parts(from_splits(folder.resolve().name, found, classes, seed), parts)


def _listed_splits(folder: Path, meshes: list[Path]) -> dict[Path, str]:
    """The split of each listed mesh, if there is a training list and another. A line is a mesh's name or path."""
    lists = {file: SPLITS[file.stem.lower()] for file in sorted(folder.glob("*.txt")) if file.stem.lower() in SPLITS}
    if len(lists) < 2 or "train" not in lists.values() or any(mesh.with_suffix(".txt") in lists for mesh in meshes):
        return {}
    called = defaultdict(set)
    for mesh in meshes:
        path = mesh.relative_to(folder)
        for name in (path.name, path.stem, path.as_posix(), path.with_suffix("").as_posix()):
            called[compose(name)].add(mesh)
    splits: dict[Path, str] = {}
    for file, split in lists.items():
        with prefix_errors(file):
            for line in read_lines(file):
                found = called[compose(line.replace("\\", "/").removeprefix("./"))]
                if len(found) != 1:
                    raise MtutError(f"{line!r} names {len(found)} meshes; each line must be the name or path of one")
                if splits.setdefault(min(found), split) != split:
                    raise MtutError(f"{line!r} is in another list too")
    if "train" not in splits.values():
        raise MtutError(f"{folder}: its training list names no meshes")
    if left_out := [mesh for mesh in meshes if mesh not in splits]:
        note(f"{folder}: left out {len(left_out)} of the meshes, such as {left_out[0].name}, which no list names")
    return splits


def _refuse_strays(folder: Path, places: dict[Path, list[str]]) -> None:
    """Raise an error for a folder of meshes beside train/ and test/, which would turn those two into classes."""
    top_folders = [parents[0] for parents in places.values() if parents]
    has_train_and_test = {"train", "test"} <= {SPLITS.get(name.lower()) for name in top_folders}
    for path, parents in places.items():
        if not parents or parents[0].lower() not in SPLITS or any(name.lower() in SPLITS for name in parents[1:]):
            continue
        if len(parents) > 1 or label_file(path) or has_train_and_test:  # so the top folder is a split, not a class
            stray = next(name for name in top_folders if name.lower() not in SPLITS)
            raise MtutError(f"{folder / stray}: beside {parents[0]}/, only train, test and val may hold meshes")


def _example(path: Path, label: str, folders: list[str]) -> Example:
    """A further folder below the class, unless it names a split, is the subclass."""
    return Example(path, label, subclass=next((name for name in folders if name.lower() not in SPLITS), None))


def mesh_files(folder: Path) -> list[Path]:
    """Every mesh file below `folder`. One that mtut cannot read is an error. A glTF gives way to its conversion."""
    files = list(visible_files(folder))
    meshes = [path for path in files if path.suffix.lower() in SUFFIXES]
    converted = {path.with_suffix("") for path in meshes if path.suffix.lower() != ".gltf"}
    for path in files:
        packed = path.suffix.lower() == ".gz" and Path(path.stem).suffix.lower() in SUFFIXES
        if packed or (path.suffix.lower() in OTHER_FORMATS and path.with_suffix("") not in converted):
            raise MtutError(f"{path}: convert this mesh to one of {', '.join(SUFFIXES)}, or move it away")
    return [path for path in meshes if path.suffix.lower() != ".gltf" or path.with_suffix("") not in converted]


def visible_files(folder: Path) -> Iterator[Path]:
    """Every file below `folder`, hidden ones aside, in an order that no file system changes."""
    for name in sorted(filter(_visible, os.listdir(folder))):
        path = folder / name
        if not path.is_dir():
            yield path
        elif not folder.resolve().is_relative_to(path.resolve()):  # a link to a parent would never end
            yield from visible_files(path)


def _visible(name: str) -> bool:
    return not name.startswith(".") and name != "__MACOSX"
