"""Mark an assignment: `python assignments/check.py hmc [FILE]`, or `ngd` or `mme`."""

import math
import runpy
import sys
from pathlib import Path

import numpy as np
import torch
from numpy.testing import assert_allclose, assert_array_equal

CUBE = [[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]]
LINE = np.abs(np.subtract.outer(*[np.array([0.0, 1, 3, 6, 10])] * 2))  # distances between five points on a line
V = torch.tensor([[[0.9, 0.1], [0.8, 0.2], [0.7, 0.3]], [[0.3, 0.7], [0.4, 0.6], [0.6, 0.4]], [[0.5, 0.5]] * 3])
S = torch.tensor([[0.6, 0.2, 0.2], [0.1, 0.6, 0.3], [0.5, 0.4, 0.1]])


def lift(answer):
    b_1, b_2 = answer([[0, 1, 2, 3], [2, 1, 4]], 5)
    assert b_1.shape == (5, 6), "a square and a triangle on one side have six edges"
    assert_array_equal(b_2.T, [[1, 1, 1, 0, 1, 0], [0, 0, 1, 1, 0, 1]], "the edges are 01 03 12 14 23 24")
    b_1, b_2 = answer(CUBE, 8)
    assert_array_equal([*b_1.sum(axis=1), *b_2.sum(axis=1)], [3] * 8 + [2] * 12, "on a cube")


def corner_neighbours(answer):
    edges = [(0, 1), (0, 2), (0, 3), (0, 4), (1, 2), (2, 3), (3, 4)]  # a fan of three triangles round vertex 0
    b_1 = np.array([[v in edge for edge in edges] for v in range(5)], int)
    b_2 = np.array([[set(edge) <= {0, f + 1, f + 2} for f in range(3)] for edge in edges], int)
    assert_array_equal(answer(b_1, b_2), [[0, 0, 1], [0, 0, 0], [1, 0, 0]], "only the fan's two ends qualify")


def attend(answer):
    values, target = torch.tensor([[4.0], [5.0], [8.0]]), torch.tensor([2, 0, 2])
    for shift in ([0, 0, 0], [2000, -2000, 2000]):
        scores = (torch.tensor([math.log(3), 0, 0]) + torch.tensor(shift)).requires_grad_()
        result = answer(scores, values, target, 3)
        assert_allclose(result.detach()[:, 0], [5, 0, 5], atol=1e-3, err_msg=f"with scores near {shift}")
    assert_allclose(torch.autograd.grad(result.sum(), scores)[0], [-0.75, 0, 0.75], atol=1e-3, err_msg="the gradient")


def edge_distances(answer):
    corners = np.array([[0, 0, 0], [3, 0, 0], [3, 4, 0], [0, 4, 0]], float)
    rho = answer(corners, np.array([[0, 1], [1, 2], [2, 3], [0, 3], [0, 2]]))
    assert_allclose(rho, [[0, 3, 5, 4], [3, 0, 4, 7], [5, 4, 0, 3], [4, 7, 3, 0]], err_msg="on a 3 x 4 rectangle")


def cover(answer):
    for radius, seeds, patches in [(10, [0], [0] * 5), (4, [0, 4], [0, 0, 0, 1, 1]), (3.9, [0, 4, 3], [0, 0, 0, 2, 1])]:
        found = answer(LINE, radius)
        assert (list(found[0]), list(found[1])) == (seeds, patches), f"at radius {radius}, on points at 0, 1, 3, 6, 10"


def encoding(answer):
    expected = np.exp(-0.5 * np.array([2 * 0.3**2, 2 * 0.7**2]) / 2**0.5)
    for unit in (1, 25.4):
        result = answer(LINE * unit, [0, 4], 100 * unit**2, 0.5)
        assert_allclose(result[2], expected, err_msg=f"for the point at 3, in units of {unit}")


def top_k(answer):
    assert_allclose(answer(V, S, 1)[:, 0], [0.9, 0.4, 0.7], atol=1e-6, err_msg="k = 1")
    assert_allclose(answer(V, S, 2)[1], [1.3 / 3, 1.7 / 3], atol=1e-6, err_msg="k = 2: do the weights add up to 1?")


def crowding(answer):
    assert_allclose(answer(torch.eye(3)), 0, atol=1e-6, err_msg="each mesh to another expert")
    assert_allclose(answer(torch.eye(3)[[0, 0]]), math.log(3), atol=1e-6, err_msg="all meshes to one")


def gain(answer):
    # The chooser is right on all three meshes, and the best expert on two.
    assert_allclose(answer(V[:2], S[:, :2], torch.tensor([0, 1, 0])), [1 / 3, 1 / 3], atol=1e-6)


TASKS = {
    "hmc": [lift, corner_neighbours, attend],
    "ngd": [edge_distances, cover, encoding],
    "mme": [top_k, crowding, gain],
}


def mark(name, file=None):
    """Print how each task did, and return how many passed."""
    answers, passed = runpy.run_path(str(file or Path(__file__).with_name(f"{name}.py"))), 0
    for task in TASKS[name]:
        try:
            task(answers[task.__name__])
        except NotImplementedError:
            print(f"{task.__name__}: not written yet")
        except Exception as error:  # a student's code can fail in any way
            print(f"{task.__name__}: {type(error).__name__}: {error}")
        else:
            print(f"{task.__name__}: passed")
            passed += 1
    return passed


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3) or sys.argv[1] not in TASKS:
        sys.exit(__doc__)
    sys.exit(mark(*sys.argv[1:]) < len(TASKS[sys.argv[1]]))
