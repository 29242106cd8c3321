import torch

from mtut.experts.attwalk import CrossWalkAttention


def test_cross_walk_attention_weighs_the_walks_in_any_order():
    attention, x, order = CrossWalkAttention(6), torch.randn(1, 5, 6), torch.randperm(5)
    q, k, v = attention.qkv(x[0]).chunk(3, dim=1)
    torch.testing.assert_close(attention(x)[0], ((q @ k.T / 6**0.5).softmax(dim=1) @ v).softmax(dim=0))
    torch.testing.assert_close(attention(x[:, order]), attention(x)[:, order])
