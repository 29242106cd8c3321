import pytest
import torch

from mtut.experts.attwalk import AttWalk, CrossWalkAttention, triplet_centre_loss
from mtut.model import Task
from mtut.training import collate, prepare


def test_cross_walk_attention_weighs_the_walks_in_any_order():
    attention, x, order = CrossWalkAttention(6), torch.randn(1, 5, 6), torch.randperm(5)
    q, k, v = attention.qkv(x[0]).chunk(3, dim=1)
    torch.testing.assert_close(attention(x)[0], ((q @ k.T / 6**0.5).softmax(dim=1) @ v).softmax(dim=0))
    torch.testing.assert_close(attention(x[:, order]), attention(x)[:, order])


def test_the_triplet_centre_loss_by_hand():
    centres = torch.tensor([[0.0, 0], [6, 8], [0, -20]])
    descriptors = torch.tensor([[0.0, 0], [3, 4], [6, 8]])
    # With a margin of 5, distances to the own and the nearest other centre of (0, 10), (5, 5) and (10, 0) cost
    # 0, 5 and 15.
    assert triplet_centre_loss(descriptors, centres, torch.tensor([0, 1, 0])).item() == pytest.approx(20 / 3)


def test_the_triplet_centre_loss_is_added_with_its_weight(toy):
    model = AttWalk(Task(3), dense=[4], recurrent=[4], length=4, triplet=0.25)
    batch = collate(model, prepare(model, toy.train[:2]))
    batch.y, batch.weight = torch.tensor([0, 2]), torch.ones(2)
    logits, model.penalty = model(batch), 0
    with_it, term = model.loss(logits, batch, 0.0), triplet_centre_loss(batch.descriptor, model.centres, batch.y)
    model.centres = None
    assert term > 1
    torch.testing.assert_close(with_it - model.loss(logits, batch, 0.0), 0.25 * term)
