import functools

import matplotlib
import numpy as np
import pytest
import torch

from mtut.datasets import Unavailable, load_dataset
from mtut.mesh import Mesh, shapes, write_obj
from mtut.plot import mistakes
from mtut.training import choose_device, load_run, train
from mtut.training.monitor import Monitor

matplotlib.use("agg")


@pytest.fixture(scope="session")
def device():
    return choose_device()


@pytest.fixture(scope="session")
def same_logits(device):
    """Asserts that logits agree to `atol`. A GPU adds in any order, and its rounding can tip a pooling choice."""

    def check(first, second, atol=1e-3):
        torch.testing.assert_close(first, second, rtol=0, atol=atol if device.type == "cpu" else max(atol, 0.05))

    return check


@pytest.fixture(scope="session")
def toy():
    return load_dataset("toy")


@pytest.fixture(scope="session")
def real():
    """Loads a real data set, or skips the test where there is no mirror."""

    @functools.cache  # an example keeps its mesh, so each file is read once
    def load(name, seed=0):
        try:
            return load_dataset(name, seed)
        except Unavailable:
            pytest.skip(f"{name} needs MTUT_MIRROR")

    return load


@pytest.fixture(scope="session")
def toy_run(toy, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "toy"
    train("hmc", toy, folder)
    return folder


@pytest.fixture(scope="session")
def lumpy():
    """Makes seeded meshes with no symmetry."""

    def make(seed=0, base=None):
        base = base or shapes.icosphere(1)
        rng = np.random.default_rng(seed)
        return base.moved((base.vertices + rng.normal(0, 0.04, base.vertices.shape)) * [1.6, 1.2, 0.8])

    return make


@pytest.fixture
def folder(tmp_path, lumpy):
    """Five balls and five rings, laid out as <class>/<meshes>."""
    for label, base in [("ring", shapes.torus(10, 5)), ("ball", shapes.icosphere(1))]:
        (tmp_path / "shapes" / label).mkdir(parents=True)
        for seed in range(5):
            write_obj(tmp_path / "shapes" / label / f"{seed}.obj", lumpy(seed, base))
    return tmp_path / "shapes"


def imperfect_meshes():
    tet, ball = shapes.tetrahedron(), shapes.icosphere(1)
    return {
        "one triangle": Mesh(tet.vertices[:3], [[0, 1, 2]]),
        "open": Mesh(ball.vertices, ball.faces[ball.centres[:, 2] > 0]),
        "three faces on an edge": Mesh([*tet.vertices, [0.3, -1, -2]], [[0, 1, 2], [0, 1, 3], [0, 1, 4]]),
        "pinched": Mesh([*tet.vertices, *-tet.vertices], [*tet.faces, *tet.faces + 4]),
        "two pieces": Mesh([*ball.vertices, *tet.vertices + 3], [*ball.faces, *tet.faces + 42]),
        "zero area": Mesh([*tet.vertices, [0.5, 0, 0]], [*tet.faces[1:], [0, 2, 4], [4, 2, 1], [0, 4, 1], [0, 0, 1]]),
        "folded flat": Mesh([*tet.vertices[:3], [0.4, 0.5, 0]], [[0, 1, 2], [1, 0, 3]]),
    }


@pytest.fixture(params=imperfect_meshes())
def imperfect(request):
    return imperfect_meshes()[request.param]


@pytest.fixture
def epochs_run(monkeypatch):
    """The number of every epoch that is trained during the test, counted from 1 in each run."""
    numbers = []
    monkeypatch.setattr(Monitor, "epoch_done", lambda monitor: numbers.append(len(monitor.history)))
    return numbers


@pytest.fixture
def interrupted(monkeypatch):
    """Trains until the first epoch is saved."""

    def interrupt(monitor):
        raise KeyboardInterrupt

    def run(*args, **options):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Monitor, "epoch_done", interrupt)
            train(*args, **options)

    return run


@pytest.fixture(scope="session")
def classifier():
    return load_run("hmc-toy")


@pytest.fixture(scope="session")
def segmenter():
    return load_run("ngd-toy-parts")


@pytest.fixture(scope="session", autouse=True)
def no_pictures():
    """Hundreds of tests save a run, and would spend a second each on its report's pictures. See `pictures`."""
    drawing = {name: getattr(mistakes, name) for name in ("confusion_picture", "worst_picture")}
    for name in drawing:
        setattr(mistakes, name, lambda *arguments: b"")
    return drawing


@pytest.fixture
def pictures(no_pictures, monkeypatch):
    for name, draw in no_pictures.items():
        monkeypatch.setattr(mistakes, name, draw)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
