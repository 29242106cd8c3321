import numpy as np
import pytest

from mtut.mesh import handedness, normalise, random_rotation, repair


@pytest.mark.parametrize("seed", range(3))
def test_a_rotation_changes_nothing_and_a_mirror_the_sign(toy, seed):
    mesh, rng = toy.train[12 * seed].mesh, np.random.default_rng(seed)
    features = []
    for matrix in (np.eye(3), random_rotation(rng), -random_rotation(rng)):
        moved = normalise(repair(mesh.moved(mesh.vertices @ matrix)))
        vectors = handedness.directions(moved)
        features.append([handedness.of_mesh(vectors), handedness.of_points(vectors, moved.centres)])
    for same, rotated, mirrored in zip(*features, strict=True):
        assert np.linalg.norm(rotated - same) < 1e-6 * np.linalg.norm(same)
        assert np.linalg.norm(mirrored + same) < 1e-6 * np.linalg.norm(same)
