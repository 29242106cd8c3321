from math import log
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from mtut.mesh import Mesh
from mtut.mme import losses, rewards

V = torch.tensor([[[0.5, 0.5]], [[0.8, 0.2]]])  # two experts, one mesh, two classes
S, Y = torch.tensor([[0.25, 0.75]]), torch.tensor([0])
BOTH_WAYS = 0.5 * log(0.5 / 0.8) + 0.5 * log(0.5 / 0.2) + 0.8 * log(0.8 / 0.5) + 0.2 * log(0.2 / 0.5)
WEIGHTED = -0.25 * log(0.5) - 0.75 * log(0.8)
WEIGHTS_ENTROPY = -0.25 * log(0.25) - 0.75 * log(0.75)


def test_equations_1_to_3_by_hand():
    assert losses.similarity(V.log()).item() == pytest.approx(BOTH_WAYS)
    assert losses.diversity(V.log(), S, Y).item() == pytest.approx(WEIGHTED)
    for balance in (-0.5, 0, 0.3):
        assert losses.joint(V.log(), S, Y, balance).item() == pytest.approx(balance * BOTH_WAYS + WEIGHTED)


def test_counting_mistakes_prefers_the_right_expert_to_the_confident_one():
    log_v = torch.tensor([[[0.55, 0.45]] * 3, [[0.99, 0.01], [0.99, 0.01], [0.4, 0.6]]]).log()
    first, second, y = *torch.eye(2)[:, None].expand(2, 3, 2), torch.zeros(3, dtype=torch.long)
    assert losses.diversity(log_v, second, y).mean() < losses.diversity(log_v, first, y).mean()
    assert losses.mistakes(log_v, (3 * first + second) / 4, y).tolist() == [0, 0, 0.25]


def test_the_other_divergences_by_hand():
    assert losses.similarity(V.log(), "mse").item() == pytest.approx(2 * 0.09)
    assert losses.similarity(V.log(), "cosine").item() == pytest.approx(2 * (1 - 0.5 / (0.5 * 0.68) ** 0.5))


def test_equation_1_sums_torchs_kl_over_ordered_pairs():
    log_v = torch.randn(4, 5, 3, generator=torch.Generator().manual_seed(0)).log_softmax(dim=2)
    each = [torch.distributions.Categorical(logits=rows) for rows in log_v]
    expected = sum(torch.distributions.kl_divergence(p, q) for p in each for q in each if p is not q)
    torch.testing.assert_close(losses.similarity(log_v), expected)


def test_a_negative_lambda_has_a_lower_bound():
    opposed = torch.tensor([[[0.0, -1e4]], [[-1e4, 0.0]]], requires_grad=True)
    first = torch.tensor([[1.0, 0.0]])
    assert losses.joint(opposed, first, Y, -1, cap=False).item() == pytest.approx(2 * log(losses.FLOOR))
    assert (loss := losses.joint(opposed, first, Y, -1)).item() == pytest.approx(2 * log(0.6))
    assert torch.autograd.grad(loss, opposed)[0].isfinite().all()


@pytest.mark.parametrize(("cap", "all_right"), [(True, True), (False, False)])
def test_only_the_cap_keeps_both_experts_right_when_they_are_pushed_apart(cap, all_right):
    logits = torch.tensor([[[2.0, 0, 0]], [[1.5, 0.2, 0]]], requires_grad=True)
    for _ in range(300):
        loss = losses.joint(logits.log_softmax(dim=2), S, Y, -1, cap=cap)
        logits.data -= 0.1 * torch.autograd.grad(loss, logits)[0]
    assert (logits.argmax(dim=2) == 0).all() == all_right


def test_rewards_by_hand():
    v = np.array([[0.9, 0.1], [0.4, 0.6], [0.2, 0.8]])
    batch = SimpleNamespace(y=torch.tensor([0, 0, 1]), weight=torch.ones(3), num_graphs=3)
    assert rewards.accuracy(v, batch) == pytest.approx(2 / 3)
    assert rewards.mean_average_precision(v, batch) == pytest.approx((1 + 1 / 2) / 2)
    # A fan of three faces, whose inner edges are 1 and 3 long. The first takes label 0, and the second label 1.
    fan = Mesh([[0, 0, 0], [1, 0, 0], [0, 1, 0], [-3, 0, 0], [0, -1, 0]], [[0, 1, 2], [0, 2, 3], [0, 3, 4]])
    batch = SimpleNamespace(y=torch.tensor([0, 0, 0]), weight=torch.ones(3), mesh=[fan])
    assert rewards.edge_accuracy(v, batch) == pytest.approx(1 / 4)


def test_the_gates_entropy_and_the_probability_reward_by_hand():
    assert losses.entropy(torch.tensor([[0.25, 0.75], [1.0, 0.0]])).tolist() == pytest.approx([WEIGHTS_ENTROPY, 0])
    batch = SimpleNamespace(y=torch.tensor([0, 1]), weight=torch.ones(2), num_graphs=2)
    assert rewards.probability(V[:, 0].numpy(), batch) == pytest.approx((0.5 + 0.2) / 2)
