import numpy as np
import pytest

from mtut import MtutError
from mtut.datasets import load_dataset
from mtut.mesh import Mesh, write_obj
from mtut.tasks import part_scores

# Two faces of area 1 and 9 on the edge 01. Edges: 01 02 03 12 13.
KITE = Mesh([[0, 0, 0], [2, 0, 0], [0, 1, 0], [0, -9, 0]], [[0, 1, 2], [1, 0, 3]])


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
