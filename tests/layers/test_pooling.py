import numpy as np
import torch

from mtut.layers.pooling import argsort_per_mesh


def test_near_ties_go_by_number_within_each_mesh():
    assert argsort_per_mesh(torch.tensor([2.000001, 2, 1, 5, 0]), np.array([0, 0, 0, 1, 1])).tolist() == [2, 0, 1, 4, 3]
