import igl
import numpy as np
import pytest
import trimesh

from mtut.mesh import Mesh, repair, shapes
from mtut.mesh.remesh import closest, is_soup, remesh, sliver_share, watertight, with_cavities


def topology(mesh):
    euler = len(mesh.vertices) - len(mesh.edges) + len(mesh.faces)
    return euler, mesh.components.max() + 1, set(mesh.edge_degrees)


BOX = trimesh.creation.box([1, 2, 3])


@pytest.mark.parametrize("seed", [None, 1])
@pytest.mark.parametrize("faces", [400, 3000])
@pytest.mark.parametrize("mesh", [shapes.torus(40, 20), shapes.icosphere(3), Mesh(BOX.vertices, BOX.faces)], ids=repr)
def test_remeshing_keeps_surface_and_topology_and_makes_no_slivers(mesh, faces, seed):
    result = remesh(mesh, faces, seed and np.random.default_rng(seed))
    assert abs(len(result.faces) - faces) <= 2
    assert topology(result) == topology(mesh)
    assert sliver_share(result) <= 0.005
    assert result.areas.sum() == pytest.approx(mesh.areas.sum(), rel=0.08)
    np.testing.assert_allclose(closest(mesh, result.vertices)[1], result.vertices, atol=1e-9)


def test_seeds_give_other_triangles(lumpy):
    digests = [remesh(lumpy(), 80, np.random.default_rng(seed)).digest for seed in (0, 0, 1)]
    assert digests[0] == digests[1] != digests[2]


def test_imperfect_meshes_can_be_remeshed(imperfect):
    mesh = repair(imperfect)
    result = remesh(mesh, 200)
    assert 150 < len(result.faces) <= 260
    assert result.areas.sum() == pytest.approx(mesh.areas.sum(), rel=0.15)


def test_soup_gets_one_closed_skin():
    ball = shapes.icosphere(2)
    loose = ball.centres[:, None] + 1.2 * (ball.vertices[ball.faces] - ball.centres[:, None])
    soup = Mesh([*loose.reshape(-1, 3), *loose.reshape(-1, 3) / 3], np.arange(2 * ball.faces.size).reshape(-1, 3))
    assert is_soup(soup) and not is_soup(ball)
    skin = watertight(soup)
    assert topology(skin) == (2, 1, {2})
    assert np.linalg.norm(skin.vertices, axis=1) == pytest.approx(1.05, abs=0.1)  # just outside the outer heap
    assert ((skin.area_vectors * skin.centres).sum(axis=1) > 0).mean() > 0.99


def test_a_dense_scan_is_thinned_without_losing_its_shape_or_topology():
    ring = shapes.torus(600, 100)
    holed = Mesh(ring.vertices, ring.faces[np.linalg.norm(ring.centres - ring.centres[0], axis=1) > 0.1])
    coarse = remesh(holed, 1000)
    assert len(np.unique(coarse.faces)) - len(coarse.edges) + len(coarse.faces) == -1  # a torus with one hole
    assert coarse.edge_degrees.max() == 2 and abs(len(coarse.faces) - 1000) < 5
    assert np.linalg.norm(closest(coarse, holed.centres[::50])[1] - holed.centres[::50], axis=1).max() < 0.05


def test_cavities_are_not_soup_and_survive_the_skin():
    ball, void = shapes.icosphere(2), shapes.icosphere()
    voids = np.concatenate([0.6 * centre + 0.1 * void.vertices for centre in void.centres])
    walls = np.concatenate([void.faces[:, ::-1] + 162 + 12 * number for number in range(20)])
    porous = repair(Mesh([*ball.vertices, *voids], [*ball.faces, *walls]))
    assert not is_soup(porous) and is_soup(porous.moved([*ball.vertices, *voids + 3]))
    assert topology(with_cavities(watertight(porous), porous))[1] == 21


@pytest.mark.parametrize("seed", range(10))
def test_any_heap_of_triangles_gets_a_manifold_skin_that_lies_close_around_it(seed):
    rng = np.random.default_rng(seed)
    corners = rng.normal(size=(3 * (1 + 4 * seed), 3)) * rng.uniform(0.02, 1, 3) * 10.0 ** rng.integers(-3, 4)
    soup = Mesh(corners, np.arange(len(corners)).reshape(-1, 3))
    skin = watertight(soup)
    assert set(skin.edge_degrees) == {2}
    gaps = np.linalg.norm(skin.vertices - closest(soup, skin.vertices)[1], axis=1)
    assert gaps.max() < 0.04 * np.ptp(corners, axis=0).max()
    assert (igl.winding_number(skin.vertices, skin.faces, soup.centres) > 0.5).mean() > 0.9


def test_the_skin_of_a_flat_sheet_has_two_sides():
    square = Mesh([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]], [[0, 1, 2], [0, 2, 3]])
    assert topology(watertight(square)) == (2, 1, {2})
    assert watertight(square).areas.sum() == pytest.approx(2, rel=0.12)
