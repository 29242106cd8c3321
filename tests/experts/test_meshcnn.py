import numpy as np
import pytest
import torch

from mtut.experts import MeshCNN
from mtut.experts.meshcnn.augment import flip_and_slide
from mtut.experts.meshcnn.collapse import collapse, edge_neighbours, surface_of
from mtut.experts.meshcnn.convolution import patches, patches_plain
from mtut.mesh import Mesh, repair, shapes
from mtut.model import Task

OCTAHEDRON = Mesh(
    [[1, 0, 0], [0, 1, 0], [-1, 0, 0], [0, -1, 0], [0, 0, 1], [0, 0, -1]],
    [[0, 1, 4], [1, 2, 4], [2, 3, 4], [3, 0, 4], [1, 0, 5], [2, 1, 5], [3, 2, 5], [0, 3, 5]],
)


def collapsed(mesh, target, order=None):
    order = np.arange(len(mesh.edges)) if order is None else order
    return collapse(surface_of(mesh), order, np.array([target]))


def as_mesh(surface):
    used, faces = np.unique(surface.faces, return_inverse=True)
    return Mesh(np.zeros((len(used), 3)), faces.reshape(-1, 3))


def test_the_five_features_of_a_regular_tetrahedron():
    mesh = Mesh([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]], [[0, 1, 2], [0, 3, 1], [0, 2, 3], [1, 3, 2]])
    expected = [np.arccos(1 / 3), np.pi / 3, np.pi / 3, 3**0.5 / 2, 3**0.5 / 2]
    np.testing.assert_allclose(MeshCNN(Task(2)).prepare(mesh).x, [expected] * 6, rtol=1e-6)


def test_the_patch_by_hand_with_a_missing_face():
    x = torch.tensor([[1.0], [2], [4], [8], [16]])
    neighbours = torch.tensor([[1, 2, 3, 4], [2, 0, 5, 5], [0, 1, 5, 5], [4, 0, 5, 5], [0, 3, 5, 5]])
    assert patches(x, neighbours)[:2].tolist() == [[1, 10, 20, 6, 12], [2, 4, 1, 4, 1]]
    assert torch.equal(patches(x, neighbours), patches(x, neighbours.roll(2, dims=1)))


def test_the_compiled_patch_and_its_gradient_equal_the_plain_ones(imperfect):
    torch.manual_seed(0)
    neighbours = torch.from_numpy(edge_neighbours(surface_of(repair(imperfect))))
    x = torch.randn(len(neighbours), 19).relu().requires_grad_()  # with many ties at zero
    outer = torch.randn(len(x), 95)
    results = [(y := way(x, neighbours), *torch.autograd.grad(y, x, outer)) for way in (patches, patches_plain)]
    torch.testing.assert_close(*results)


def test_one_collapse_on_an_octahedron_by_hand():
    surface, new, old = collapsed(OCTAHEDRON, 9)
    groups = {frozenset(map(tuple, OCTAHEDRON.edges[old[new == edge]].tolist())) for edge in range(9)}
    assert {group for group in groups if len(group) > 1} == {
        frozenset({(0, 1), (0, 4), (1, 4)}),
        frozenset({(0, 1), (0, 5), (1, 5)}),
    }
    assert (len(groups), len(surface.faces)) == (9, 6)


@pytest.mark.parametrize(("mesh", "euler", "fewest"), [(shapes.icosphere(2), 2, 6), (shapes.torus(), 0, 21)])
@pytest.mark.parametrize("seed", range(4))
def test_collapsing_to_nothing_keeps_the_topology_and_stops(mesh, euler, fewest, seed):
    surface, new, old = collapsed(mesh, 0, np.random.default_rng(seed).permutation(len(mesh.edges)))
    left = as_mesh(surface)
    assert len(left.vertices) - len(left.edges) + len(left.faces) == euler
    assert (left.edge_degrees == 2).all()
    assert fewest <= len(left.edges) == len(surface.mesh) <= 30  # the bounds of irreducible triangulations
    assert set(old) == set(range(len(mesh.edges)))
    assert len(set(zip(new, old, strict=True))) == len(new)


def test_the_link_condition_refuses_an_edge_on_a_waist():
    bipyramid = Mesh(np.eye(5, 3), [[0, 1, 3], [1, 2, 3], [2, 0, 3], [1, 0, 4], [2, 1, 4], [0, 2, 4]])
    waist = np.flatnonzero(bipyramid.edges[:, 1] < 3)
    assert len(collapsed(bipyramid, 0, waist)[0].mesh) == 9
    assert len(collapsed(bipyramid, 0)[0].mesh) == 6


def test_boundaries_and_junctions_survive(imperfect):
    mesh = repair(imperfect)
    degrees = np.bincount(collapsed(mesh, 0)[0].face_edges.ravel())
    assert sorted(degrees[degrees != 2]) == sorted(mesh.edge_degrees[mesh.edge_degrees != 2])


@pytest.mark.parametrize("seed", range(5))
def test_flips_and_slides_keep_a_flat_sided_shape(seed):
    mesh = shapes.subdivide(shapes.subdivide(shapes.subdivide(shapes.tetrahedron())))
    other = flip_and_slide(mesh, 0.2, np.random.default_rng(seed))
    assert (other.faces != mesh.faces).any() and (other.vertices != mesh.vertices).any()
    assert (other.edge_degrees == 2).all()
    assert np.linalg.det(other.vertices[other.faces]).sum() / 6 == pytest.approx(1 / 6)  # the volume
