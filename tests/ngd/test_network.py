import pytest

from mtut.mesh import Mesh, shapes
from mtut.model import Task
from mtut.ngd import NGDTransformer
from mtut.training import collate, prepare

TET, BALL = shapes.tetrahedron(), shapes.icosphere(1)


APART = Mesh([*BALL.vertices, *BALL.vertices + 3], [*BALL.faces, *BALL.faces + 42])


@pytest.mark.parametrize("mesh", [TET, APART, Mesh([*TET.vertices, [5, 5, 5]], TET.faces)])
@pytest.mark.parametrize("encoding", ["laplacian", "ngd"])
def test_more_eigenvectors_and_navigators_than_vertices(mesh, encoding):
    model = NGDTransformer(Task(2), encoding=encoding, navigators=256).eval()
    batch = collate(model, prepare(model, [mesh]))
    assert batch.eigenvectors.shape[1] == 16 and model(batch).isfinite().all()
