"""Data sets that are listed in a CSV."""

import numpy as np
import pytest

from mtut import MtutError
from mtut.datasets import load_dataset

ROWS = [(f"{label}/{n}.obj", label.replace("ring", "anneau épais")) for label in ("ring", "ball") for n in range(5)]


def table(rows=ROWS, header=("file", "label"), between=",", end="\n"):
    return end.join(between.join(row) for row in [header, *rows]) + end


def listed(folder, text, **options):
    (folder / "list.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_dataset(folder / "list.csv", **options)


@pytest.mark.parametrize(
    "text",
    [
        table(end="\r\n").encode("utf-8-sig"),
        table(between=";", end="\r\n").encode("cp1252"),
        table(between="\t").encode("utf-16"),
        table(between=", ", end="\r"),
        "sep=;\nMy scans;\n;\n" + table(between=";") + ";\n\n",
        table([(f'"{label} "', "a, b".join('""'), file) for file, label in ROWS], ("Class", "Notes", " File name")),
        table([(file.replace("/", "\\"), label) for file, label in ROWS[::-1] + ROWS[:1]]),
    ],
)
def test_every_way_of_saving_gives_the_same_set(folder, text):
    clean = listed(folder, table())
    assert (clean.classes, len(clean.train), len(clean.test)) == (["anneau épais", "ball"], 8, 2)
    assert listed(folder, text) == clean


def test_given_splits_and_subclasses_are_obeyed(folder):
    splits = ["Train", "train", "training", "val", "TEST"] * 2
    rows = [(*row, split, f"kind {split}") for row, split in zip(ROWS, splits, strict=True)]
    data = listed(folder, table(rows, ("file", "label", "split", "subclass")))
    assert [[e.path.stem for e in part] for part in (data.validation, data.test)] == [["3", "3"], ["4", "4"]]
    assert (data.drawn, data.test[0].subclass) == (False, "kind TEST")


@pytest.mark.parametrize("seed", range(4))
def test_a_subjects_scans_stay_on_one_side_and_in_one_fold(folder, seed):
    data = listed(folder, table([(*row, f"s{row[0][5]}") for row in ROWS], ("file", "label", "subject")), seed=seed)
    versions = data.folds(5, seed)
    for version in (data, *versions):
        assert len({e.group for e in version.test}) == 1
        assert not {e.group for e in version.test} & {e.group for e in version.train}
    assert len({e.path for version in versions for e in version.test}) == 10


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (table(header=("name", "kind")), "no header row"),
        (table([]), "no rows"),
        (table([("ring/9.obj", "ring")]), "line 2: there is no file"),
        (table([*ROWS[:2], ("ring/3.obj", "")]), "line 4 has no label"),
        (table([("ring/0.obj", "ring, thick")]), "line 2 has more cells"),
        (table([("ring/0.obj", "ring"), ("ring/1.obj", "Ring")]), "lines 2 and 3 spell one label differently"),
        (table([("ring/0.obj", "ring"), ("ring/0.obj", "ball")]), "lines 2 and 3 list one file differently"),
        ("file,label,split\nring/0.obj,a,dev", "not 'dev'"),
        ("file,label,split\nring/0.obj,a,test\nring/1.obj,a,", "every row a split"),
        ("file,label,split,group\nring/0.obj,a,test,x\nring/1.obj,a,train,X", "one group in two splits"),
        (table(header=("file", "kind")), "no column called label"),
    ],
)
def test_an_unclear_csv_names_the_line(folder, text, cause):
    with pytest.raises(MtutError, match=f"list.csv: .*{cause}"):
        listed(folder, text)


def test_a_csv_of_label_files_segments(folder):
    for n in range(5):
        np.savetxt(folder / f"{n}.seg", np.arange(80) % 3, "%d")
    data = listed(folder, table([(f"ball/{n}.obj", f"{n}.seg") for n in range(5)]))
    assert (data.segment, data.classes, data.test[0].truth.faces[:4].tolist()) == (True, list("012"), [0, 1, 2, 0])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("label", ["é", "×", "Ü", "€", "così", "maní", "À la œil"])
def test_short_accented_labels_are_read_in_every_encoding(folder, encoding, label):
    assert listed(folder, f"file,label\nring/0.obj,{label}".encode(encoding)).classes == [label]
