import pytest
import torch

from mtut.layers.attention import attend, attend_plain


@pytest.mark.parametrize("route", [attend, attend_plain])
def test_attention_by_hand(route, device):
    # Target 0 scores its neighbours 1 - 6 = -5, which the LeakyReLU makes -1, and 1 + 0 = 1.
    # Target 1 has no neighbours.
    h_x, h_y = torch.tensor([[1.0], [5.0]]), torch.tensor([[-3.0, 10.0], [0.0, 20.0]])
    inputs = (h_x, h_y, torch.tensor([1.0]), torch.tensor([2.0, 0.0]), torch.tensor([0, 0]), torch.tensor([0, 1]))
    first = 1 / (1 + torch.e**2)
    expected = torch.tensor([[-3 * first, 20 - 10 * first], [0, 0]])
    torch.testing.assert_close(route(*(tensor.to(device) for tensor in inputs)).cpu(), expected)


def random_inputs(seed, scale=1):
    torch.manual_seed(seed)
    floats = [(scale * torch.randn(shape).double()).requires_grad_() for shape in [(7, 3), (5, 4), (3,), (4,)]]
    return *floats, torch.randint(7, (15,)), torch.randint(5, (15,))


@pytest.mark.parametrize("seed", range(3))
def test_compiled_gradients_match_finite_differences(seed):
    assert torch.autograd.gradcheck(attend, random_inputs(seed))


@pytest.mark.parametrize("scale", [1, 100])
def test_compiled_and_plain_agree_even_on_huge_scores(scale):
    torch.testing.assert_close(attend(*random_inputs(0, scale)), attend_plain(*random_inputs(0, scale)))


@pytest.mark.parametrize("cell", [-1, 7])
def test_compiled_loops_check_their_indices(cell):
    *floats, x, y = random_inputs(0)
    with pytest.raises(IndexError):
        attend(*floats, torch.full_like(x, cell), y)
