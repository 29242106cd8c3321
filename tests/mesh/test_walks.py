import numpy as np
import pytest

from mtut.mesh import Mesh, repair, shapes
from mtut.mesh.walks import neighbour_lists, random_walks


def walks_on(mesh, count, length, seed=0, **options):
    return random_walks(*neighbour_lists(mesh), count, length, np.random.default_rng(seed), **options)


def along_edges(mesh, walks):
    steps = np.sort([walks[:, :-1], walks[:, 1:]], axis=0)
    return np.isin(steps[0] * 10_000 + steps[1], mesh.edges @ [10_000, 1])


def test_neighbour_lists_of_two_triangles():
    starts, neighbours = neighbour_lists(Mesh(np.eye(4, 3), [[0, 1, 2], [2, 1, 3]]))
    assert [part.tolist() for part in np.split(neighbours, starts[1:-1])] == [[1, 2], [0, 2, 3], [0, 1, 3], [1, 2]]


@pytest.mark.parametrize("seed", range(3))
def test_a_walk_follows_edges_and_goes_back_only_from_a_dead_end(seed):
    mesh = shapes.torus()
    starts, neighbours = neighbour_lists(mesh)
    walks = walks_on(mesh, 20, len(mesh.vertices), seed, jump=0)
    assert along_edges(mesh, walks).all()
    repeats = 0
    for walk in walks.tolist():
        for at in range(1, len(walk)):
            if walk[at] in walk[:at]:
                repeats += 1
                assert set(neighbours[starts[walk[at - 1]] : starts[walk[at - 1] + 1]]) <= set(walk[:at])
    assert repeats


def test_starts_and_steps_are_uniform():
    walks = walks_on(shapes.tetrahedron(), 48_000, 4, jump=0)
    orders, counts = np.unique(walks, axis=0, return_counts=True)
    assert len(orders) == 24
    np.testing.assert_allclose(counts, 2000, rtol=0.1)


def test_one_step_in_a_hundred_is_a_jump():
    mesh = shapes.icosphere(3)
    assert 1 - along_edges(mesh, walks_on(mesh, 2000, 50)).mean() == pytest.approx(0.01, abs=0.001)


def test_the_seed_fixes_the_walks():
    mesh = shapes.icosphere(2)
    assert np.array_equal(walks_on(mesh, 4, 50), walks_on(mesh, 4, 50))
    assert not np.array_equal(walks_on(mesh, 4, 50), walks_on(mesh, 4, 50, seed=1))


def test_a_long_walk_reaches_every_vertex_of_any_mesh(imperfect):
    mesh = repair(imperfect)
    assert set(walks_on(mesh, 1, 5000, jump=0)[0]) == set(range(len(mesh.vertices)))
