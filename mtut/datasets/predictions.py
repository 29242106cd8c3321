"""Recognise the files that `mtut predict --out` wrote, so that a run is never scored against its own output."""

import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from mtut import MtutError, prefix_errors
from mtut.datasets.dataset import Example
from mtut.datasets.labels import SOURCES, read_labels, read_lines
from mtut.datasets.parts import label_file
from mtut.progress import note

SUFFIX = re.compile(r"_predicted(_\d+)?$")
PARTS = ".faces.txt", ".vertices.txt"


def is_prediction(mesh: Path) -> bool:
    """Whether this is a `NAME_predicted.ply` that still has its label file or its picture beside it."""
    if mesh.suffix != ".ply" or not SUFFIX.search(mesh.stem):
        return False
    return any(mesh.with_suffix(ending).exists() for ending in (*PARTS, ".txt", ".png"))


def has_predicted_parts(mesh: Path) -> bool:
    return is_prediction(mesh) and any(mesh.with_suffix(ending).exists() for ending in PARTS)


def choose_files(meshes: list[Path]) -> list[Path]:
    """The meshes of a folder that belong to its data set.

    Predicted parts take the place of their source if they are corrected, or if the source has no labels. A predicted
    class counts only if the source is absent, and the file is in that class's folder.
    """
    predictions, by_name = list(filter(is_prediction, meshes)), defaultdict(list)
    for mesh in set(meshes) - set(predictions):
        by_name[mesh.stem].append(mesh)
    left_out = set()
    for mesh in predictions:
        sources, text = by_name[SUFFIX.sub("", mesh.stem)], mesh.with_suffix(".txt")
        sources = [source for source in sources if source.parent == mesh.parent] or sources
        if not has_predicted_parts(mesh):
            if sources or not (text.exists() and set(read_lines(text)) & set(mesh.parts)):
                left_out.add(mesh)
        elif not any(map(_has_parts, sources)) or (_is_corrected(mesh) and len(sources) == 1):
            left_out.update(sources)
        elif not _is_corrected(mesh):
            left_out.add(mesh)
    if left_out:
        note(f"ignoring {len(left_out)} predictions or sources of predictions, such as {min(left_out)}")
    return [mesh for mesh in meshes if mesh not in left_out]


def _has_parts(mesh: Path) -> bool:
    with suppress(MtutError):  # as for a texture
        inside = (read_labels(mesh, source) for source, suffix in SOURCES.items() if suffix == mesh.suffix.lower())
        return bool(label_file(mesh)) or any(len(labels.names) > 1 for labels in inside)
    return False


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
    """A PLY and its label file are written to agree, so if they now divide the mesh differently, one was edited."""
    text = next(filter(Path.exists, map(mesh.with_suffix, PARTS)), None)
    if not text:
        return False
    with prefix_errors(text):
        names, colours = read_labels(text, "files").codes, read_labels(mesh, "colours").codes
    pairs = set(zip(names.tolist(), colours.tolist(), strict=False))
    return not len(pairs) == len(set(names.tolist())) == len(set(colours.tolist()))
