import csv
from collections import Counter

import pytest

from mtut.datasets import load_dataset, mixed
from mtut.datasets.catalogue import ARCHIVES
from mtut.mesh import Mesh, shapes, write_obj

SHREC11, MODELNET10 = ARCHIVES["shrec_16"], ARCHIVES["ModelNet10"]


def test_the_list_has_ten_and_ten_of_each_figure_and_forty_and_twenty_five_of_each_kind_of_furniture():
    rows = list(csv.DictReader(mixed.LISTING.read_text().splitlines()))
    counts = Counter((row["archive"], row["split"], row["file"].split("/")[0]) for row in rows)
    assert Counter((archive, split, count) for (archive, split, _), count in counts.items()) == {
        (SHREC11.name, "train", 10): 30,
        (SHREC11.name, "test", 10): 30,
        (MODELNET10.name, "train", 40): 10,
        (MODELNET10.name, "test", 25): 10,
    }
    assert len({row["file"] for row in rows}) == len(rows)
    assert all(row["file"].split("/")[1] == row["split"] for row in rows if row["archive"] == MODELNET10.name)


SHREC11, MODELNET10 = ARCHIVES["shrec_16"], ARCHIVES["ModelNet10"]


def test_it_is_built_from_the_listed_files_of_the_official_archives(tmp_path, monkeypatch):
    ball, lines = shapes.icosphere(2), ["archive,file,split"]
    for archive, label, mesh in [(SHREC11, "ball", ball), (MODELNET10, "bowl", Mesh(ball.vertices, ball.faces[:200]))]:
        (tmp_path / archive.name / label).mkdir(parents=True)
        for split in ("train", "test", "unlisted"):
            write_obj(tmp_path / archive.name / label / f"{split}.obj", mesh)
        lines += [f"{archive.name},{label}/{split}.obj,{split}" for split in ("train", "test")]
    (tmp_path / "list.csv").write_text("\n".join(lines))
    monkeypatch.setenv("MTUT_DATA", str(tmp_path))
    monkeypatch.delenv("MTUT_MIRROR")
    monkeypatch.setattr(mixed, "LISTING", tmp_path / "list.csv")
    monkeypatch.setattr(mixed, "ensure_unpacked", lambda archive: archive.folder)
    data = load_dataset("mixed")
    assert data.aligned and [[e.label for e in part] for part in (data.train, data.test)] == [["ball", "bowl"]] * 2
    figure, furniture = (example.mesh for example in data.train)
    assert len(figure.faces) == 320 and len(furniture.faces) == pytest.approx(500, abs=2)
    assert (furniture.edge_degrees == 2).all()
