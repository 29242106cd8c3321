import torch

from mtut.experts.meshformer import Relation, clusters_of
from mtut.mesh import Mesh, shapes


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
