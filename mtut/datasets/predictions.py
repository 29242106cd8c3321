"""Recognise the files that `mtut predict --out` wrote, so that a run is never scored against its own output."""

import re
from dataclasses import replace
from pathlib import Path

from mtut import prefix_errors
from mtut.datasets.dataset import Example
from mtut.datasets.labels import read_labels, read_lines
from mtut.datasets.parts import label_file
from mtut.progress import note

SUFFIX = re.compile(r"_predicted(_\d+)?$")


def is_prediction(mesh: Path) -> bool:
    """Whether this is a `NAME_predicted.ply` that still has its label file or its picture beside it."""
    if mesh.suffix != ".ply" or not SUFFIX.search(mesh.stem):
        return False
    return any(mesh.with_suffix(ending).exists() for ending in (".faces.txt", ".txt", ".png"))


def choose_files(meshes: list[Path]) -> list[Path]:
    """The meshes of a folder that belong to its data set.

    An uncorrected prediction is left out if its source is there too, unless it has the only part labels of that
    source. A predicted class is left out if the file is not in that class's folder.
    """
    predictions = {mesh: SUFFIX.sub("", mesh.stem) for mesh in meshes if is_prediction(mesh)}
    if not predictions:
        return meshes
    with_parts = {source for mesh, source in predictions.items() if mesh.with_suffix(".faces.txt").exists()}
    others = [mesh for mesh in meshes if mesh not in predictions]
    others = [mesh for mesh in others if mesh.stem not in with_parts or mesh.suffix == ".ply" or label_file(mesh)]
    kept, sources = set(others), {mesh.stem for mesh in others}
    for mesh, source in predictions.items():
        if source in with_parts:
            wanted = source not in sources or _is_corrected(mesh)
        else:
            text = mesh.with_suffix(".txt")
            wanted = source not in sources and text.exists() and any(line in mesh.parts for line in read_lines(text))
        if wanted:
            kept.add(mesh)
    if ignored := [mesh for mesh in predictions if mesh not in kept]:
        note(f"ignoring {len(ignored)} files that `mtut predict` wrote, such as {ignored[0]}")
    return [mesh for mesh in meshes if mesh in kept]


def mark_predictions(splits: dict[str | None, list[Example]]) -> dict[str | None, list[Example]]:
    """Set `predicted` on each split's uncorrected predictions."""
    paths = {e.path for examples in splits.values() for e in examples if is_prediction(e.path)}
    paths = {path for path in paths if not _is_corrected(path)}
    if paths:
        note(f"{len(paths)} meshes are uncorrected predictions, and are never scored; to accept one, rename its files")
    return {
        split: [replace(example, predicted=True) if example.path in paths else example for example in examples]
        for split, examples in splits.items()
    }


def _is_corrected(mesh: Path) -> bool:
    """A PLY and its label file are written to agree, so if they now divide the faces differently, one was edited."""
    text = mesh.with_suffix(".faces.txt")
    if not text.exists():
        return False
    with prefix_errors(text):
        names, colours = read_labels(text, "files").codes, read_labels(mesh, "colours").codes
    pairs = set(zip(names.tolist(), colours.tolist(), strict=False))
    return not len(pairs) == len(set(names.tolist())) == len(set(colours.tolist()))
