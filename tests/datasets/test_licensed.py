"""The owners' layouts, on generated miniatures with invented shapes and ids."""

import gzip
import json

import numpy as np
import pytest

from mtut import MtutError, config
from mtut.datasets.licensed import read_3d_future, read_partnet, read_shapenet
from mtut.mesh import Mesh, shapes, write_obj
from mtut.reproduce import report, runner
from mtut.reproduce.claims import CLAIMS
from mtut.reproduce.experiments import ON_REQUEST, Experiment
from mtut.reproduce.tables import summary


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, Mesh):
        write_obj(path, content)
    else:
        path.write_text(content if isinstance(content, str) else json.dumps(content))


@pytest.fixture
def shape(lumpy):
    return lambda number: lumpy(number, shapes.torus(10, 5) if number % 2 else None)


def make_3d_future(root, shape, scenes="3D-FUTURE-scene/GT"):
    listed = []
    for number in range(9):  # the last folder is in no list
        save(root / f"3D-FUTURE-model/id-{number}/raw_model.obj", shape(number))
        category = ["Corner/Side Table", "armchair" if number < 4 else "Armchair"][number % 2]
        listed.append({"model_id": f"id-{number}", "category": category, "is_train": [1, 1, True, 0][number // 2 % 4]})
    with open(root / "3D-FUTURE-model/id-0/raw_model.obj", "a") as file:
        file.write("mtllib absent.mtl\nvt 0 0\nv 3 0 0\nv 4 0 0\nv 4 1 0\nv 3 1 0\nf -4/1 -3/1 -2/1 -1/1\n")
    save(root / "3D-FUTURE-model/model_info.json", [{"model_id": "id-8", "category": None}])
    save(root / scenes / "model_infos.json", listed[:8])


@pytest.mark.parametrize("scenes", ["3D-FUTURE-scene/GT", "GT"])
def test_3d_future(tmp_path, shape, scenes):
    make_3d_future(tmp_path, shape, scenes)
    data = read_3d_future(tmp_path)
    assert data.classes == ["armchair", "corner/side table"]
    assert [(e.path.parent.name, e.label) for e in data.test] == [("id-6", "corner/side table"), ("id-7", "armchair")]
    assert len(data.train) == 6 and len(data.train[0].mesh.faces) == 82
    (tmp_path / scenes / "model_infos.json").unlink()
    with pytest.raises(MtutError, match="model_infos.json.*comes with the scenes"):
        read_3d_future(tmp_path)


def make_shapenet(root, shape, contest, suffix="_normal"):
    folder, rows = root / ("ShapeNetCore55" if contest else "ShapeNetCore.v2"), []
    for number, split in enumerate(["train"] * 5 + ["val"] * 2 + ["test"] * 4):
        synset = f"0900000{number % 2}"
        rows.append([f"{number:06}", synset, "09100000" if number == 9 else synset, f"model{number}", split])
        place = f"{split}{suffix}/{number:06}.obj" if contest else f"{synset}/model{number}/models/model_normalized.obj"
        mesh = shape(number)
        if number != 4:  # which is listed, but absent
            save(folder / place, Mesh(mesh.vertices, np.r_[mesh.faces, mesh.faces[:, ::-1]]))
    for split in ("train", "val") if contest else ():
        lines = [",".join(row[:3]) for row in rows[::-1] if row[4] == split]
        save(folder / f"{split}.csv", "\n".join(["id,synsetId,subSynsetId", *lines]))
    text = "\n".join(["id,synsetId,subSynsetId,modelId,split", *map(",".join, rows)])
    if contest:
        (folder / "all.csv.gz").write_bytes(gzip.compress(text.encode()))
    else:
        save(folder / "all.csv", text)


@pytest.mark.parametrize(("contest", "suffix"), [(True, "_normal"), (True, ""), (False, "")])
def test_shapenet(tmp_path, shape, contest, suffix, capsys):
    make_shapenet(tmp_path, shape, contest, suffix)
    data = read_shapenet(tmp_path)
    assert data.classes == ["09000000", "09000001"]
    assert [len(data.train), len(data.validation), len(data.test)] == [4, 2, 4]
    assert [e.subclass for e in data.test] == [None, None, "09100000", None]
    assert len(data.test[1].mesh.faces) == 80  # each was saved in both windings
    assert "left out 1 of the 11" in capsys.readouterr().err


def make_partnet(root, shape):
    """A Bag whose root has another name, and which lacks level 2. The mapping skips `extras`; no level has `tag`."""
    stats = root / "PartNet/stats"
    strap = {"name": "strap", "objs": ["new-2", "new-3"]}
    extras = {"name": "extras", "children": [strap, {"name": "tag", "objs": ["original-4"]}]}
    body = {"name": "body", "children": [{"name": "front", "objs": ["new-0"]}, {"name": "back", "objs": ["new-1"]}]}
    for number in range(7):  # the last is in no split
        save(root / f"PartNet/data_v0/{number}/result.json", [{"name": "sack", "children": [extras, body]}])
        mesh = shape(2 * number)
        for piece, name in enumerate(["new-0", "new-1", "new-2", "new-3", "original-4"]):
            save(root / f"PartNet/data_v0/{number}/objs/{name}.obj", mesh.submesh(np.arange(80) // 16 == piece))
    for split, numbers in {"train": [0, 1, 2], "val": [3], "test": [4, 5]}.items():
        save(stats / f"train_val_test_split/Bag.{split}.json", [{"model_id": "m", "anno_id": str(n)} for n in numbers])
    same = [f"{path} {path}" for path in ("sack", "sack/body", "sack/body/front", "sack/body/back")]
    save(stats / "merging_hierarchy_mapping/Bag.txt", "\n".join([*same, "sack/extras/strap sack/handle"]))
    save(stats / "after_merging_label_ids/Bag-level-1.txt", "2 sack/handle leaf\n5 sack/body subcomponents\n")
    finest = "2 sack/handle leaf\n6 sack/body/front leaf\n9 sack/body/back leaf\n"
    save(stats / "after_merging_label_ids/Bag-level-3.txt", finest)


@pytest.mark.parametrize(("level", "body"), [(1, [1, 1]), (2, [1, 1]), (3, [1, 2])])
def test_partnet(tmp_path, shape, level, body):
    make_partnet(tmp_path, shape)
    data = read_partnet(tmp_path, "Bag", level)
    assert data.classes[0] == "sack/handle" and [len(data.train), len(data.validation), len(data.test)] == [3, 1, 2]
    assert data.test[0].truth.faces.tolist() == np.repeat([0, 0, -1, *body], 16).tolist()
    assert len(data.test[0].mesh.vertices) == 42 and (data.test[0].mesh.edge_degrees == 2).all()  # joined and welded


@pytest.mark.parametrize("name", ["mme-3d-future", "mme-shapenet", "mme-partnet"])
def test_reproduce_runs_on_the_owners_layout(name, tmp_path, shape, monkeypatch):
    monkeypatch.setenv("MTUT_DATA", str(tmp_path))
    monkeypatch.setattr(config, "checkout_data", lambda: tmp_path)
    experiment = ON_REQUEST[name]
    monkeypatch.setitem(ON_REQUEST, name, Experiment(**vars(experiment) | {"rows": experiment.rows[:1]}))
    with pytest.raises(MtutError, match="there is no"):
        runner.reproduce(name)
    make_3d_future(tmp_path, shape)
    make_shapenet(tmp_path, shape, contest=True)
    make_partnet(tmp_path, shape)
    (row,) = runner.reproduce(name)["rows"]
    assert row["runs"][0]["meshes"] == (4 if name == "mme-shapenet" else 2)
    assert "soft average" in summary(name)
    claim = next(claim for claim in CLAIMS if claim.experiments == (name,))
    assert "ours" in report.verdict(claim, "smoke")
