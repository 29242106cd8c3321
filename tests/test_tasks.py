import numpy as np
import pytest
import trimesh

from mtut import MtutError
from mtut.datasets.parts import Truth
from mtut.datasets.toy import creature
from mtut.mesh import Mesh, shapes
from mtut.mesh.remesh import closest
from mtut.tasks import part_scores
from mtut.training import train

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
