import numpy as np
import pytest
import toponetx

from mtut import MtutError
from mtut.hmc import cell_features
from mtut.hmc.interop import from_toponetx, to_toponetx


def by_cell(mesh, features):
    """Features keyed by where their cell is, which no numbering changes."""
    cells = [np.arange(len(mesh.vertices))[:, None], mesh.edges, mesh.faces]
    places = (frozenset(map(tuple, mesh.vertices[cell])) for rank in cells for cell in rank)
    return dict(zip(places, (row for rank in features for row in rank), strict=True))


def test_toponetx_round_trip_keeps_features_on_their_cells(lumpy):
    mesh = lumpy().renumbered(np.random.default_rng(1))
    features, cc = cell_features(mesh), to_toponetx(mesh)
    np.testing.assert_array_equal(cc[frozenset(mesh.edges[7])]["x"], features[1][7])
    back, recovered = from_toponetx(cc)
    assert back.digest == mesh.digest
    for ours, theirs in zip(features, recovered, strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_a_complex_built_in_toponetx_comes_over_aligned(lumpy):
    mesh = lumpy().renumbered(np.random.default_rng(1))
    cc = toponetx.SimplicialComplex(mesh.faces.tolist()).to_combinatorial_complex()
    with pytest.raises(MtutError, match="position"):
        from_toponetx(cc)
    cc.set_cell_attributes({(v,): position for v, position in enumerate(mesh.vertices)}, "position")
    assert from_toponetx(cc)[1] is None
    cc.set_cell_attributes({tuple(cell): [sum(cell)] for rank in range(3) for cell in cc.skeleton(rank)}, "x")
    back, (x_0, x_1, x_2) = from_toponetx(cc)
    assert x_0.ravel().tolist() == list(range(42))
    assert (x_1.ravel() == back.edges.sum(axis=1)).all()
    assert (x_2.ravel() == back.faces.sum(axis=1)).all()
    assert ((back.area_vectors * back.centres).sum(axis=1) > 0).all()
