"""3D-FUTURE, ShapeNet-Core55 and PartNet, as their owners lay them out. Each must be requested from its owner.

These readers follow the published descriptions of the files, and have been tested on generated miniatures alone.
"""

import csv
import gzip
import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from mtut import MtutError
from mtut.datasets.dataset import SPLITS, Dataset, Example
from mtut.datasets.download import Unavailable
from mtut.datasets.labels import read_lines
from mtut.datasets.parts import PartsExample, Truth
from mtut.mesh import MAX_FACES, Mesh, read, repair
from mtut.progress import note


def read_3d_future(root: Path) -> Dataset:
    """The models that `model_infos.json` lists, by fine category."""
    what = "3D-FUTURE's split is in this file, which comes with the scenes; the models' own model_info.json has none"
    listing = _find(root, ["3D-FUTURE-scene/GT/model_infos.json", "GT/model_infos.json"], what)
    examples = []
    for model in _read_json(listing):
        if model["category"]:
            path = root / "3D-FUTURE-model" / model["model_id"] / "raw_model.obj"
            examples.append(("train" if model["is_train"] else "test", Example(path, model["category"].lower())))
    return _present("3d-future", examples)


def read_shapenet(root: Path) -> Dataset:
    """The aligned meshes of the SHREC17 contest in `ShapeNetCore55/`, or else `ShapeNetCore.v2/`, by synset."""
    folder = _find(root, ["ShapeNetCore55", "ShapeNetCore.v2"], "this is the folder of ShapeNet-Core55")
    rows = []
    for split in ("train", "val", "test"):
        # The contest's own lists come first, as they differ a little from all.csv. It gave no test.csv at the time.
        names = [f"{split}.csv"] * (folder.name == "ShapeNetCore55") + ["all.csv", "all.csv.gz"]
        listing = _find(folder, names, f"it has ShapeNet's {split} labels, and is a separate download")
        with (gzip.open if listing.suffix == ".gz" else open)(listing, "rt", encoding="utf-8-sig") as file:
            rows += [row | {"split": split} for row in csv.DictReader(file) if row.get("split", split) == split]
    examples = []
    for row in rows:
        synset, subsynset, split = row["synsetId"].zfill(8), row["subSynsetId"].zfill(8), row["split"]
        if folder.name == "ShapeNetCore.v2":
            path = folder / synset / row["modelId"] / "models/model_normalized.obj"
        else:
            path = _find(folder, [f"{split}_normal", split], "it has the aligned meshes") / f"{row['id'].zfill(6)}.obj"
        examples.append((SPLITS[split], Example(path, synset, subclass=None if subsynset == synset else subsynset)))
    return _present("shapenet", examples)


def read_partnet(root: Path, category: str, level: int) -> Dataset:
    """One category of `PartNet/`, with the parts of a `level` from 1 to 3, or of the finest coarser one that it has."""
    shapes = _find(root, ["PartNet/data_v0", "PartNet/data"], "this is the folder of PartNet's shapes")
    stats = _find(root, ["PartNet/stats"], "it has PartNet's splits and labels, and comes from its repository")
    levels = [f"after_merging_label_ids/{category}-level-{number}.txt" for number in range(level, 0, -1)]
    parts = tuple(line.split()[1] for line in read_lines(_find(stats, levels, "it lists the parts")))
    mapping = _find(stats, [f"merging_hierarchy_mapping/{category}.txt"], "it gives the parts their final names")
    merged = tuple((raw, final) for raw, final in map(str.split, read_lines(mapping)))
    examples: list[tuple[str, Example]] = []
    for split in ("train", "val", "test"):
        for shape in _read_json(_find(stats, [f"train_val_test_split/{category}.{split}.json"], "it is a split")):
            tree = shapes / shape["anno_id"] / "result.json"
            examples.append((SPLITS[split], PartNetExample(tree, "", tree, parts, renamed=merged)))
    return _present(f"partnet-{category}-{level}", examples, list(parts))


@dataclass(frozen=True)
class PartNetExample(PartsExample):
    """A shape that comes as a tree of parts, in the file `path`, and an OBJ file for each piece."""

    @cached_property
    def truth(self) -> Truth:
        vertices, faces, labels, count = [], [], [], 0
        for name, label in self._pieces(_read_json(self.path)[0], [], -1):
            piece = read(self.path.parent / "objs" / f"{name}.obj", MAX_FACES)
            vertices.append(piece.vertices)
            faces.append(piece.faces + count)
            labels.append(np.full(len(piece.faces), label))
            count += len(piece.vertices)
        return Truth(Mesh(np.concatenate(vertices), np.concatenate(faces)), np.concatenate(labels))

    @cached_property
    def mesh(self) -> Mesh:
        return repair(self.truth.mesh)

    def _pieces(self, node: dict[str, Any], parents: list[str], label: int) -> Iterator[tuple[str, int]]:
        """Each piece below a node, with the part that the node or one of its ancestors is; -1 if there is none."""
        path = [*parents, node["name"]]
        if (part := dict(self.renamed).get("/".join(path))) in self.classes:
            label = self.classes.index(part)
        for child in node.get("children", ()):
            yield from self._pieces(child, path, label)
        if not node.get("children"):
            yield from ((name, label) for name in node.get("objs", ()))


def _present(name: str, examples: list[tuple[str, Example]], parts: list[str] | None = None) -> Dataset:
    """The set of those examples whose files exist. The owners' lists are known to name some that do not."""
    found = defaultdict(list)
    for split, example in examples:
        if example.path.exists() and not (isinstance(example, PartsExample) and (example.truth.faces < 0).all()):
            found[split].append(example)
    if not (found["train"] and found["test"]):
        raise Unavailable(f"{name}: its training or test meshes are missing, such as {examples[-1][1].path}")
    if missing := len(examples) - sum(map(len, found.values())):
        note(f"{name}: left out {missing} of the {len(examples)} listed shapes, which have no mesh or no label")
    classes = parts or sorted({example.label for listed in found.values() for example in listed})
    splits = found["train"], found["test"], found["validation"]
    return Dataset(name, classes, *splits, aligned=True, segment=bool(parts), named=True)


def _find(folder: Path, names: list[str], why: str) -> Path:
    if found := next((folder / name for name in names if (folder / name).exists()), None):
        return found
    raise Unavailable(f"{folder}: there is no {' or '.join(names)}; {why}")


def _read_json(file: Path) -> Any:
    try:
        return json.loads(file.read_bytes())
    except ValueError as error:
        raise MtutError(f"{file}: not JSON, or cut off ({error})") from error
