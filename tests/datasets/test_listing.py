"""Data sets that are listed in a CSV."""

import numpy as np
import pytest

from mtut import MtutError
from mtut.datasets import load_dataset
from mtut.training import train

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


def with_columns(*headings):
    """Each further column names five subjects, who each have a ball and a ring."""
    return table([(*row, *[f"s{row[0][5]}"] * len(headings)) for row in ROWS], ("file", "label", *headings))


@pytest.mark.parametrize("heading", ["participant_id", "specimen", "case_id", "Patient No.", "SubjectID"])
def test_usual_names_of_the_subject_column_are_used_and_reported(folder, heading, capsys):
    assert {example.group for example in listed(folder, with_columns(heading)).examples} == {f"s{n}" for n in range(5)}
    assert f"'file' as the file, 'label' as the label, {heading!r} as the group" in capsys.readouterr().err


@pytest.mark.parametrize("headings", [("dendrite",), ("case",), ("group", "subject")])
def test_a_doubtful_column_needs_a_choice_which_the_run_keeps(folder, headings):
    with pytest.raises(MtutError, match=f"{headings[-1]}.* name subjects.* group="):
        listed(folder, with_columns(*headings))
    assert listed(folder, with_columns(*headings), group="none").train[0].group is None
    run = train("hmc", listed(folder, with_columns(*headings), group=headings[-1].upper()), epochs=1)
    assert run.evaluate(folder / "list.csv") == run.metrics
    with pytest.raises(MtutError, match="no column 'who' to group by"):
        listed(folder, with_columns(*headings), group="who")


def test_attributes_and_unique_ids_are_not_taken_for_subjects(folder, capsys):
    rows = [(*row, str(30 + n % 4), "FM"[n % 2], f"id{n}", f"{n % 4}.5") for n, row in enumerate(ROWS)]
    assert listed(folder, table(rows, ("file", "label", "age", "cohort", "id", "dose"))).train[0].group is None
    assert "no column groups the meshes" in capsys.readouterr().err


@pytest.mark.parametrize("spelling", ["{}.859", '"{},5"', "-{}e-3"])
def test_a_measurement_is_not_a_class(folder, spelling):
    with pytest.raises(MtutError, match="mtut does not do regression"):
        listed(folder, table([(file, spelling.format(n + 1)) for n, (file, _) in enumerate(ROWS)]))


def test_a_few_numeric_grades_are_classes(folder, capsys):
    assert listed(folder, table([(file, f"{n % 2}.5") for n, (file, _) in enumerate(ROWS)])).classes == ["0.5", "1.5"]
    assert "it takes them as 2 classes" in capsys.readouterr().err


def test_a_spreadsheets_loss_of_leading_zeros_keeps_the_subject(folder):
    rows = [(*row, subject) for row, subject in zip(ROWS[:4], ["007", "7", "70", "0"], strict=True)]
    assert sorted(e.group for e in listed(folder, table(rows, ("file", "label", "subject"))).examples) == [
        "0",
        "7",
        "7",
        "70",
    ]


def test_a_column_of_treatment_groups_is_not_taken_for_the_subjects_unasked(folder):
    rows = [(*row, "AB"[n % 2], f"d{n // 2}") for n, row in enumerate(ROWS)]
    with pytest.raises(MtutError, match="'group' or 'donor_ref'"):
        listed(folder, table(rows, ("file", "label", "group", "donor_ref")))
