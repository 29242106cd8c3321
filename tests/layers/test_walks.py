import numpy as np
import pytest
import torch
from torch_geometric.data import Batch

from mtut.layers.walks import StepFeatures, prepare_for_walks, sample_walks
from mtut.mesh import random_rotation, shapes


def step_features(mesh):
    batch = Batch.from_data_list([sample_walks(prepare_for_walks(mesh), 8, 30, np.random.default_rng(0))])
    return StepFeatures("invariant", aligned=False)(batch, batch.walk_index).flatten(0, 1)


def test_step_features_ignore_rotation_and_fit_a_sphere(lumpy):
    mesh = lumpy()
    turned = mesh.moved(mesh.vertices @ random_rotation(np.random.default_rng(0)) + 3)
    torch.testing.assert_close(step_features(turned), step_features(mesh), atol=1e-5, rtol=0)
    sphere = shapes.icosphere(3)
    assert prepare_for_walks(sphere).curvature[:, 0].sum() == pytest.approx(4 * np.pi)  # Gauss-Bonnet
    features = step_features(sphere)
    half_chord = (features[:, 0].exp() - 1e-3) / 2
    torch.testing.assert_close(features[:, 3:5], half_chord[:, None] * torch.tensor([-1, 1]), atol=0.01, rtol=0)
    torch.testing.assert_close(features[:, [9, 12]], torch.ones(240, 2), atol=1e-3, rtol=0)
    assert torch.equal(features[:, 1] > 0, features[:, 2] == 1)  # every edge is convex
