from math import log

import pytest
import torch
from torch_geometric.data import Batch, Data

from mtut.experts.meshformer import MeshFormer, Relation, clusters_of
from mtut.mesh import Mesh, shapes
from mtut.model import Task


def test_a_relation_equals_dense_attention_head_by_head():
    relation, (q, k, v) = Relation(6, 2, lone=False), torch.randn(3, 4, 6)
    for parameter in relation.parameters():
        torch.nn.init.normal_(parameter)
    heads = [
        (relation.mu[h] * q[:, c] @ (k[:, c] @ relation.a[h]).T / 3**0.5).softmax(dim=1) @ v[:, c] @ relation.m[h]
        for h, c in enumerate([slice(0, 3), slice(3, 6)])
    ]
    torch.testing.assert_close(relation(q, k, v, *torch.ones(4, 4).nonzero().T), torch.cat(heads, dim=1))


def test_clusters_keep_to_one_piece():
    ball = shapes.icosphere(2)
    two = Mesh([*ball.vertices, *ball.vertices * 0.1], [*ball.faces, *ball.faces + 162])
    cluster = clusters_of(two, 6)
    assert set(cluster) == set(range(6))
    assert not set(cluster[:162]) & set(cluster[162:])


@pytest.mark.parametrize(
    ("focus", "expected"),
    [
        (0, 0.75 * log(2) + 0.25 * log(5)),  # plain cross-entropy
        (2, 0.75 * (0.25 * 0.5**2 * log(2)) + 0.25 * (0.75 * 0.8**2 * log(5))),
    ],
)
def test_the_focal_loss_by_hand(focus, expected):
    # Part 0 has three quarters of the weight, so its rarity is 0.25. The true parts get probabilities 0.5 and 0.2.
    model = MeshFormer(Task(2, segment=True), width=4, heads=1, blocks=1, focus=focus)
    mesh = Data(x=torch.randn(2, 38), y=torch.tensor([0, 1]), weight=torch.tensor([0.75, 0.25]))
    batch = Batch.from_data_list([mesh, mesh])
    model.calibrate(batch)
    logits = torch.tensor([[0.5, 0.5], [0.8, 0.2]] * 2).log() + 3
    assert model.loss(logits, batch, 0.0).item() == pytest.approx(expected, rel=1e-5)
