import numpy as np
import pytest
import trimesh

from mtut import MtutError
from mtut.datasets import load_dataset
from mtut.datasets.parts import Truth
from mtut.datasets.toy import creature
from mtut.mesh import Mesh, shapes, write_obj
from mtut.mesh.remesh import closest
from mtut.model import Task
from mtut.training import train
from mtut.training.metrics import part_scores
from mtut.training.working import task_of, working_mesh

# Two faces of area 1 and 9 on the edge 01. Edges: 01 02 03 12 13.
KITE = Mesh([[0, 0, 0], [2, 0, 0], [0, 1, 0], [0, -9, 0]], [[0, 1, 2], [1, 0, 3]])


def test_every_metric_by_hand():
    soft = np.array([[1, 1], [1, 0], [0, 1], [1, 1], [0, 1]], dtype=bool)
    truth = Truth(KITE, faces=np.array([0, 1]), edges=np.array([0, 0, 1, 0, 1]), soft_edges=soft)
    scores = part_scores(np.array([[0.4, 0.6], [0.2, 0.8]]), truth)
    right, wrong = 9 + 85**0.5, 2 + 1 + 5**0.5
    expected = {"by_face": 0.5, "by_area": 0.9, "mean_iou": (0 + 1 / 2) / 2}
    assert scores == pytest.approx(expected | {"by_edge_length": right / (right + wrong), "soft_edge": 29 / 30})


def test_unlabelled_faces_do_not_count():
    scores = part_scores(np.array([[0.4, 0.6], [0.2, 0.8]]), Truth(KITE, np.array([-1, 1])))
    assert scores == {"by_face": 1, "by_area": 1, "mean_iou": 1}


@pytest.fixture
def kites(tmp_path):
    """MeshCNN's layout. The label file meets the edges as 01 12 02 03 13."""
    for folder in ("train", "test", "seg", "sseg"):
        (tmp_path / folder).mkdir()
    for split in ("train", "test"):
        write_obj(tmp_path / split / f"{split}.obj", KITE)
        (tmp_path / "seg" / f"{split}.eseg").write_bytes(b"\xef\xbb\xbf1\r\n2\r\n2\r\n3\r\n1\r\n\r\n")
    (tmp_path / "seg" / "no mesh.eseg").write_text("9")
    np.savetxt(tmp_path / "sseg" / "test.seseg", np.eye(3)[[0, 1, 1, 2, 0]] / 2)
    return tmp_path


def test_edge_labels_follow_first_appearance(kites):
    data = load_dataset(kites)
    truth = data.test[0].truth
    assert (data.segment, data.classes) == (True, ["part 1", "part 2", "part 3"])
    assert truth.edges.tolist() == truth.soft_edges.argmax(axis=1).tolist() == [0, 1, 2, 1, 0]
    assert truth.faces.tolist() == [1, 0]


def test_bad_label_files(kites):
    (kites / "seg/test.eseg").write_text("1\n2\n")
    with pytest.raises(MtutError, match="test.eseg: 2 labels for the 5 edges of test.obj"):
        assert load_dataset(kites).test[0].truth
    (kites / "seg/test.eseg").write_text("0\n1\n")
    with pytest.raises(MtutError, match="test.eseg: every line"):
        load_dataset(kites)
    (kites / "seg/test.eseg").unlink()
    with pytest.raises(MtutError, match="test.obj: .* no label file"):
        load_dataset(kites)


def test_psb_parts_are_matched_by_name(tmp_path):
    for name, text in [("a", "wing\r\n1 \r\nbody\r\n2\r\n"), ("b", "body\n1\ntail\n\n"), ("c", "body\n3\n")]:
        write_obj(tmp_path / f"{name}.obj", KITE.moved(KITE.vertices + ord(name)))
        (tmp_path / f"{name}_labels.txt").write_text(text)
    data = load_dataset(tmp_path)
    a, b, c = sorted(data.train + data.test, key=lambda example: example.path)
    assert data.classes == ["body", "tail", "wing"]
    assert (a.truth.faces.tolist(), b.truth.faces.tolist()) == ([2, 0], [0, -1])
    with pytest.raises(MtutError, match="labels face 3, but the mesh's faces are 1 to 2"):
        assert c.truth


@pytest.mark.parametrize("copy", [0, 1])
def test_labels_survive_the_trip_to_the_working_mesh_and_back(copy):
    mesh, parts = creature("quadruped", faces=4000)
    working, there, back = working_mesh(mesh, Task(4, segment=True, faces=1000), copy)
    assert len(working.faces) == pytest.approx(1000, rel=0.16)
    assert np.average(parts[back][there] == parts, weights=mesh.areas) > 0.96


@pytest.fixture(scope="module", params=["hmc", "ngd"])
def run(request):
    return train(request.param, "toy-parts", epochs=25)


def test_a_model_learns_toy_parts(run):
    assert run.metrics["metric"] == "accuracy by face area"
    assert run.metrics["accuracy"] == run.metrics["by_area"] > 0.8


def test_labels_return_to_the_faces_of_a_finer_shuffled_stl(run, tmp_path):
    mesh, _ = creature("quadruped", 15)
    fine = shapes.subdivide(shapes.subdivide(mesh)).renumbered(np.random.default_rng(0))
    faces = [[0, 0, 1], *fine.faces, fine.faces[7]]  # with a collapsed face and a repeated one
    trimesh.Trimesh(fine.vertices * 25.4, faces, process=False).export(tmp_path / "fine.stl")
    labels = np.array(run.predict(tmp_path / "fine.stl")["labels"])
    assert len(labels) == 8002
    assert labels[-1] == labels[8]
    coarse = np.array(run.predict(mesh)["labels"])[closest(mesh, fine.centres)[0]]
    assert np.average(labels[1:-1] == coarse, weights=fine.areas) > 0.95


def test_the_wrong_kind_of_data_is_refused(run):
    with pytest.raises(MtutError, match="labelled with classes, but the run predicts parts"):
        run.evaluate("toy")


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("coseg-aliens", (169, 29, 4)),
        ("coseg-chairs", (337, 60, 3)),
        ("coseg-vases", (252, 45, 4)),
        ("human", (381, 18, 8)),
        ("psb-glasses", (16, 4, 3)),
    ],
)
def test_real_sets(real, name, sizes):
    data = real(name)
    assert (len(data.train), len(data.test), len(data.classes)) == sizes
    truth = data.test[0].truth
    scores = part_scores(np.eye(sizes[2])[truth.faces], truth)
    assert min(scores.values()) > 0.95  # face labels and edge labels tell the same story
    f, g = truth.faces[truth.mesh.hinges // 3]
    assert (f == g).mean() > 0.85  # parts are regions, which a wrong order would scatter


def test_soup_is_recognised(folder):
    assert not task_of(load_dataset(folder), (100, 1000)).watertight
    for path in folder.glob("*/*.obj"):
        corners = np.random.default_rng(list(path.read_bytes()[:40])).normal(size=(90, 3))
        write_obj(path, Mesh(corners, np.arange(90).reshape(-1, 3)))
    task = task_of(data := load_dataset(folder), (500, 1000))
    assert (task.watertight, task.faces) == (True, 500)
    assert (working_mesh(data.train[0].mesh, task)[0].edge_degrees % 2 == 0).all()
