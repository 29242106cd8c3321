"""Take position, units and, if asked, orientation out of a mesh."""

import numpy as np
from scipy.spatial.transform import Rotation

from mtut import MtutError
from mtut.mesh.core import Mesh


def normalise(mesh: Mesh, turn: bool = False) -> Mesh:
    """Move the surface's centroid to the origin and scale it to unit area.

    With `turn`, also rotate it onto its principal axes, longest first, so that rotated copies coincide.
    A shape with two equal axes has no single such pose, and gets one of them.
    """
    area = mesh.areas.sum()
    if not 0 < area < np.inf:
        raise MtutError(f"the surface's area is {area:g}, so it cannot be normalised")
    share = mesh.areas / area
    vertices = (mesh.vertices - share @ mesh.centres) / np.sqrt(area)
    if turn:
        # The three edge midpoints integrate a quadratic over a triangle exactly.
        corners = vertices[mesh.faces]
        points = ((corners + np.roll(corners, 1, axis=1)) / 2).reshape(-1, 3)
        weights = np.repeat(share / 3, 3)
        axes = np.linalg.eigh(points.T * weights @ points)[1][:, ::-1]
        along = points @ axes
        skew = weights @ (along * along * along)
        axes = axes * np.where(skew < 0, -1, 1)  # point each axis towards the shape's longer tail
        axes[:, np.abs(skew).argmin()] *= np.sign(np.linalg.det(axes))  # if that mirrors, reverse the least certain
        vertices = vertices @ axes
    return mesh.moved(vertices)


def random_rotation(rng: np.random.Generator) -> np.ndarray:
    """(3, 3) a uniformly random rotation: a Gaussian 4-vector is a uniform quaternion."""
    return Rotation.from_quat(rng.normal(size=4)).as_matrix()


def perturbed_pose(rng: np.random.Generator) -> np.ndarray:
    """(3, 3) a rotation to train with, for a mesh on its principal axes.

    Half the time it is any rotation. Otherwise it is a small tilt, with the axes pointing either way.
    """
    if rng.random() < 0.5:
        return random_rotation(rng)
    a, b = rng.choice([-1, 1], 2)
    return np.diag([a, b, a * b]) @ Rotation.from_rotvec(rng.normal(0, 0.15, 3)).as_matrix()
