"""Find the labelled meshes in a folder."""

import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from mtut import MtutError
from mtut.datasets.dataset import Dataset, Example, split
from mtut.datasets.parts import label_file, parts_examples
from mtut.mesh import SUFFIXES

SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
SPLITS |= dict.fromkeys(["val", "valid", "validation"], "validation")
OTHER_FORMATS = ".3dm .3ds .3mf .dae .fbx .gltf .iges .igs .step .stp .usd .usdz .vtk .vtp .vtu .wrl .x3d".split()  # noqa: SIM905
TEST_SHARE = 0.2


def read_folder(folder: Path, seed: int = 0, part_names: tuple[str, ...] | None = None) -> Dataset:
    """Read `<class>/<meshes>`, `<class>/<split>/<meshes>` or `<split>/<class>/<meshes>`; or, where the meshes
    have part labels, `<meshes>` or `<split>/<meshes>`.

    If no mesh is in a split folder, or only in training ones, a seeded fifth of each class is held out.
    """
    found: dict[str | None, list[Example]] = defaultdict(list)
    places = {path: list(path.relative_to(folder).parts[:-1]) for path in mesh_files(folder)}
    # The top level holds the classes (one may be called "train"), unless it holds nothing but splits.
    level = int(all(parents[0].lower() in SPLITS for parents in places.values() if parents))
    segment = bool(level) and any(map(label_file, places))
    for path, parents in () if level else places.items():
        splits = [name.lower() in SPLITS for name in parents]
        if splits[:1] == [True] and not any(splits[1:]) and (splits[1:] or label_file(path)):
            stray = next(tops[0] for tops in places.values() if tops and tops[0].lower() not in SPLITS)
            raise MtutError(f"{folder / stray}: beside {parents[0]}/, only train, test and val may hold meshes")
    with_parts = parts_examples(list(places), part_names) if segment else []
    for at, (path, parents) in enumerate(places.items()):
        if not segment and len(parents) <= level:
            raise MtutError(f"{path}: this mesh has no class; lay the folder out as <class>/<meshes>")
        example = with_parts[at] if segment else _example(path, parents.pop(level), parents)
        found[next((SPLITS[name.lower()] for name in parents if name.lower() in SPLITS), None)].append(example)
    if not found:
        raise MtutError(f"{folder}: no mesh files ({', '.join(SUFFIXES)}) in any <class>/ folder")
    if None in found and len(found) > 1:
        raise MtutError(f"{found[None][0].path}: other meshes are in train/ or test/ folders, but not this one")
    classes = sorted({example.label for examples in found.values() for example in examples})
    classes = list(with_parts[0].classes) if segment else classes
    train, test = found[None] or found["train"], found["test"]
    if drawn := not test:
        train, test = split(train, TEST_SHARE, seed)
    return Dataset(folder.resolve().name, classes, train, test, found["validation"], drawn=drawn, segment=segment)


def _example(path: Path, label: str, folders: list[str]) -> Example:
    """A further folder below the class, unless it names a split, is the subclass."""
    return Example(path, label, subclass=next((name for name in folders if name.lower() not in SPLITS), None))


def mesh_files(folder: Path) -> list[Path]:
    """Every mesh file below `folder`, hidden ones aside, in an order that no file system changes."""
    files = sorted(_visible_files(folder), key=lambda path: path.parts)
    meshes = [path for path in files if path.suffix.lower() in SUFFIXES]
    converted = {path.with_suffix("") for path in meshes}
    for path in files:
        packed = path.suffix.lower() == ".gz" and Path(path.stem).suffix.lower() in SUFFIXES
        if packed or (path.suffix.lower() in OTHER_FORMATS and path.with_suffix("") not in converted):
            raise MtutError(f"{path}: convert this mesh to one of {', '.join(SUFFIXES)}, or move it away")
    return meshes


def _visible_files(folder: Path) -> Iterator[Path]:
    for name in filter(_visible, os.listdir(folder)):
        path = folder / name
        if not path.is_dir():
            yield path
        elif not folder.resolve().is_relative_to(path.resolve()):  # a link to a parent would never end
            yield from _visible_files(path)


def _visible(name: str) -> bool:
    return not name.startswith(".") and name != "__MACOSX"
