"""A data set that a CSV lists: a file and a label in each row, and maybe a split, a subclass and a group."""

import os
import re
import unicodedata
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from mtut import MtutError, option, prefix_errors
from mtut.datasets.dataset import SPLITS, Dataset, Example, from_splits
from mtut.datasets.parts import ENDINGS, RENAMING, label_file, parts_examples, with_parts
from mtut.datasets.predictions import mark_predictions
from mtut.datasets.sheets import read_table, simplified
from mtut.progress import note

COLUMNS = {
    "file": ("filename", "filepath", "path", "mesh"),
    "label": ("labels", "class", "category"),
    "split": ("set", "subset", "partition"),
    "subclass": ("subcategory",),
}
# Headings, in lower case without punctuation, of columns that surely name subjects; and of those that surely do not.
SUBJECTS = re.compile(
    r"group(id)?|(subject|subj|patient|participant|specimen|individual|donor|person)(id|no|nr|number|name|code)?"
    r"|(case|animal|mouse)(id|no|nr|number)"
)
ATTRIBUTES = re.compile(
    r"age.*|sex|gender|side|notes?|comments?|(weight|height|volume|area|size).*|faces|vertices|fold"
)
Rows = dict[int, dict[str, str]]


def read_listing(sheet: Path, seed: int = 0, labels: str | None = None, group: str | None = None) -> Dataset:
    """Paths start at the CSV's folder. To segment, the labels are label files, or there is no such column."""
    table, headings = read_table(sheet, COLUMNS, 1)
    with prefix_errors(sheet):
        if not table:
            raise MtutError("there are no rows below the header")
        if subjects := _subject_column(list(table.values()), list(headings.values()), group):
            headings["group"] = subjects
        rows = {line: {column: row[heading] for column, heading in headings.items()} for line, row in table.items()}
        in_files = any(row.get("label", "").lower().endswith((*ENDINGS, ".eseg")) for row in rows.values())
        for line, row in rows.items():
            _normalise_row(row, line, sheet.parent, ["file", "label"] if in_files else ["file"])
        _refuse_clashes(rows)
    used = ", ".join(f"{heading!r} as the {column}" for column, heading in headings.items())
    note(f"{sheet.name}: using {used}" + ("" if subjects else "; no column groups the meshes by subject"))
    listed = sorted({row["file"]: row for row in rows.values()}.values(), key=lambda row: Path(row["file"]).parts)
    paths, parts = [Path(row["file"]) for row in listed], None
    if labels or in_files or "label" not in listed[0]:
        files = [Path(row["label"]) for row in listed] if in_files else None
        if not (labels or files or any(map(label_file, paths))):
            advice = f"for parts within the meshes, use {option('labels', 'colours')} or the like"
            raise MtutError(f"{sheet}: it has no column called label; {advice}")
        parts = parts_examples(paths, sheet.parent, source=labels, files=files, renaming=sheet.name != RENAMING)

    found: dict[str | None, list[Example]] = defaultdict(list)
    for at, row in enumerate(listed):
        example = parts[at] if parts else Example(paths[at], row["label"])
        example = replace(example, subclass=row.get("subclass") or None, group=row.get("group") or None)
        found[row.get("split") or None].append(example)
    found = mark_predictions(found)
    classes = sorted({example.label for examples in found.values() for example in examples})
    return with_parts(replace(from_splits(sheet.stem, found, classes, seed), group=group), parts)


def _subject_column(rows: list[dict[str, str]], used: list[str], wanted: str | None) -> str | None:
    """The heading of the column that names subjects. If there is any doubt, the user must say which it is."""
    if wanted == "none":
        return None
    if wanted:
        named = [heading for heading in rows[0] if simplified(heading) == simplified(wanted)]
        if not named:
            raise MtutError(f"there is no column {wanted!r} to group by: choose from {', '.join(rows[0])} or none")
        return named[0]
    values = {heading: [row[heading].casefold() for row in rows] for heading in rows[0] if heading not in used}
    sure = [heading for heading in values if SUBJECTS.fullmatch(simplified(heading))]
    possible = [heading for heading in values if heading in sure or _may_name_subjects(heading, values[heading])]
    may_be_arms = any(simplified(h) == "group" and len(set(values[h])) < 5 for h in sure)  # as of a treatment
    if possible and (len(sure) != 1 or (may_be_arms and possible != sure)):
        question = f"does the column {' or '.join(map(repr, possible))} name subjects, whose meshes must stay together?"
        raise MtutError(f"{question} Say which does with {option('group', 'COLUMN')}, or use {option('group', 'none')}")
    return sure[0] if sure else None


def _may_name_subjects(heading: str, values: list[str]) -> bool:
    """Subjects are named in nearly every row, there are several of them, and some come more than once."""
    filled = [value for value in values if value]
    has_fractions = any(re.fullmatch(r"-?\d+[.,]\d*[1-9]", value) for value in filled)
    is_measurement = ATTRIBUTES.fullmatch(simplified(heading)) or has_fractions
    return not is_measurement and len(filled) >= 0.8 * len(values) and 2 < len(set(filled)) < len(filled)


def _normalise_row(row: dict[str, str], line: int, folder: Path, paths: list[str]) -> None:
    """Check one row, and spell each of its cells in one way. The columns in `paths` name files."""
    for column in ("file", "label"):
        if row.get(column) == "":
            raise MtutError(f"line {line} has no {column}")
    for column, cell in row.items():
        if column in paths:
            if not (path := folder / os.path.expanduser(cell.replace("\\", "/"))).is_file():
                raise MtutError(f"line {line}: there is no file {path}")
            row[column] = str(path)
        else:
            row[column] = re.sub(r"^(\d+)\.0+$", r"\1", " ".join(unicodedata.normalize("NFKC", cell).split()))
    if "group" in row:  # a spreadsheet turns subject 007 into 7
        row["group"] = re.sub(r"^0+(?=\d+$)", "", row["group"].casefold())
    if row.get("split"):
        if row["split"].lower() not in SPLITS:
            raise MtutError(f"line {line}: the split must be train, val or test, not {row['split']!r}")
        row["split"] = SPLITS[row["split"].lower()]


def _refuse_clashes(rows: Rows) -> None:
    """Each rule is a key, a value that all rows with one key must share, and what to say if they do not."""
    rules = [
        (lambda row: row["file"], lambda row: row, "list one file differently"),
        (lambda row: row.get("label", "").casefold(), lambda row: row.get("label"), "spell one label differently"),
        (lambda row: row.get("group"), lambda row: row.get("split"), "put one group in two splits"),
        (lambda row: "all", lambda row: bool(row.get("split")), "differ: give every row a split, or none"),
    ]
    for key_of, value_of, fault in rules:
        first: dict[str, int] = {}
        for line, row in rows.items():
            key = key_of(row)
            earlier = first.setdefault(key, line)
            if key and value_of(rows[earlier]) != value_of(row):
                raise MtutError(f"lines {earlier} and {line} {fault}")
