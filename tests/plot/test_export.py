import csv
from pathlib import Path

import numpy as np
import pytest
import trimesh

from mtut import MtutError
from mtut.datasets import load_dataset
from mtut.datasets.toy import creature
from mtut.mesh import read, write_obj
from mtut.mesh.io.ply import labelled_ply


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
    assert all("overwrite=True" in result["error"] for result in classifier.predict(sources, tmp_path))
    assert Path(written[1]).read_text() == "corrected by hand"


@pytest.mark.parametrize("on", ["faces", "vertices"])
@pytest.mark.parametrize("faces", [["1 2 3", "1 3 4"], ["1 2 3 4"], ["1 2 3 4 5"], ["1 2 3 4", "1 4 5"]])
def test_trimesh_opens_any_polygons_and_finds_the_fields(tmp_path, faces, on):
    points = "v 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\nv -0.5 0.5 0\n"
    (tmp_path / "a.obj").write_text(points + "".join(f"f {face}\n" for face in faces))
    mesh, count = read(tmp_path / "a.obj"), len(faces) if on == "faces" else 5
    labels, probability = np.arange(count) + 300, np.linspace(0.5, 1, count)
    (tmp_path / "a.ply").write_bytes(labelled_ply(mesh, on, np.full((count, 3), 7), labels, probability))
    theirs, ours = trimesh.load_mesh(tmp_path / "a.ply", process=False), read(tmp_path / "a.ply")
    fields = theirs.metadata["_ply_raw"]["face" if on == "faces" else "vertex"]["data"]
    assert theirs.area == pytest.approx(mesh.areas.sum())
    assert np.ravel(fields["label"]).tolist() == labels.tolist()
    assert np.ravel(fields["probability"]) == pytest.approx(probability)
    assert ours.digest == mesh.digest


def test_labels_on_vertices_can_be_scored_and_trained_on(segmenter, classifier, tmp_path):
    mesh, truth = creature("bird", 100)
    write_obj(source := tmp_path / "bird.obj", mesh)
    result = segmenter.predict(source, tmp_path / "out", on="vertices")
    names = np.array(result["parts"])[result["labels"]]
    assert len(names) == len(mesh.vertices) and (names[mesh.faces] == truth[:, None]).mean() > 0.85
    assert segmenter.predict(mesh, on="vertices")["labels"] == result["labels"]
    (example,) = load_dataset(tmp_path / "out").train
    assert example.predicted and example.label_file.name == "bird_predicted.vertices.txt"
    assert example.truth.vertices.tolist() == [example.classes.index(name) for name in names]
    with pytest.raises(MtutError, match="choose from faces"):
        classifier.predict(source, on="vertices")


def test_the_csv_maps_each_input_to_its_files_over_several_calls(classifier, toy, tmp_path):
    first, second = (saved(tmp_path / name, toy.test[0].mesh) for name in ("=a.obj", "b.obj"))
    classifier.predict([first, tmp_path / "missing.obj"], tmp_path / "out")
    assert "No such file" in (tmp_path / "out/predictions.csv").read_text()
    for _ in range(2):
        result = classifier.predict(second, tmp_path / "out", overwrite=True)
    rows = list(csv.DictReader((tmp_path / "out/predictions.csv").read_text("utf-8-sig").splitlines()))
    assert [(row["file"], row["ply"]) for row in rows] == [
        (str(first), "'=a_predicted.ply"),
        (str(second), "b_predicted.ply"),
    ]
    assert (rows[1]["label"], float(rows[1]["confidence"])) == (result["label"], pytest.approx(result["confidence"]))

    (tmp_path / "predictions.csv").write_text("my,own")
    with pytest.raises(MtutError, match="not mtut's"):
        classifier.predict(first, tmp_path)


def test_vertices_of_soup_in_any_units_get_the_labels_of_the_welded_mesh(segmenter, tmp_path):
    mesh, _ = creature("bird", 100, faces=2000)
    welded = np.array(segmenter.predict(mesh, on="vertices")["labels"])
    soup = segmenter.predict(saved(tmp_path / "a.stl", mesh.moved(64 * mesh.vertices)), on="vertices")["labels"]
    assert (soup == welded[mesh.faces].ravel()).mean() > 0.97

    write_obj(tmp_path / "a.obj", mesh)
    (tmp_path / "a.stl").unlink()
    names = np.array(segmenter.classes)[welded]
    names[:100] = np.where(names[:100] == "head", "tail", "head")
    (tmp_path / "a.txt").write_text("\n".join(names))
    assert segmenter.evaluate(tmp_path)["by_vertex"] == pytest.approx(1 - 100 / len(names))
