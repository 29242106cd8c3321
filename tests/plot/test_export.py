from pathlib import Path

import numpy as np
import trimesh

from mtut.datasets import load_dataset
from mtut.datasets.toy import creature
from mtut.mesh import read, write_obj


def saved(path, mesh):
    trimesh.Trimesh(mesh.vertices, mesh.faces, process=False).export(path)
    return path


def test_out_writes_three_files_that_agree_and_can_be_trained_on(segmenter, tmp_path):
    mesh, truth = creature("bird", 100)
    write_obj(source := tmp_path / "bird.obj", mesh)
    with source.open("a") as file:
        file.write("f 1 1 2\nf 1 2 3 4\n")  # a collapsed face and a polygon each get one label too
    before, result = source.read_bytes(), segmenter.predict(source, out=tmp_path / "out")
    ply, text, picture = map(Path, result["written"])
    names = np.array(result["parts"])[result["labels"]]
    assert len(names) == 502 == len(read(ply).stand_in)
    assert (names[:500] == truth).mean() > 0.85
    assert text.read_text().splitlines() == names.tolist()
    assert picture.read_bytes().startswith(b"\x89PNG") and source.read_bytes() == before
    for labels in ("files", "colours"):
        faces = load_dataset(tmp_path / "out", labels=labels).train[0].truth.faces
        assert len(set(zip(faces, names, strict=True))) == len(set(names)) == len(set(faces))


def test_out_replaces_nothing_unasked_and_no_input_ever(classifier, toy, tmp_path):
    for name in ("a.obj", "a.stl", "a_predicted.ply"):
        saved(tmp_path / name, toy.test[0].mesh)
    sources, before = sorted(tmp_path.iterdir()), (tmp_path / "a_predicted.ply").read_bytes()
    written = [file for r in classifier.predict(sources, tmp_path, overwrite=True) for file in r["written"]]
    assert len(set(written)) == 9 and (tmp_path / "a_predicted.ply").read_bytes() == before
    Path(written[1]).write_text("corrected by hand")
    assert all("--overwrite" in result["error"] for result in classifier.predict(sources, tmp_path))
    assert Path(written[1]).read_text() == "corrected by hand"
