import pytest
import torch
from topomodelx.nn.combinatorial.hmc import HMC as Reference

from mtut.hmc import HMCLayer
from mtut.hmc.interop import matching_parameters, sparse_neighbourhoods
from mtut.hmc.network import HMC
from mtut.layers.attention import attend, attend_plain
from mtut.model import Task
from mtut.training import collate, prepare


@pytest.mark.parametrize("route", [attend, attend_plain])
def test_attention_by_hand(route, device):
    # Target 0 scores its neighbours 1 - 6 = -5, which the LeakyReLU makes -1, and 1 + 0 = 1.
    # Target 1 has no neighbours.
    h_x, h_y = torch.tensor([[1.0], [5.0]]), torch.tensor([[-3.0, 10.0], [0.0, 20.0]])
    inputs = (
        h_x,
        h_y,
        torch.tensor([1.0]),
        torch.tensor([2.0, 0.0]),
        torch.tensor([0, 0]),
        torch.tensor([0, 1]),
    )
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


@pytest.fixture(params=["relu", "tanh"])
def activation(request):
    """ReLU runs in float64: in float32, rounding puts a few of a million units on either side of its kink."""
    torch.set_default_dtype(torch.float64 if request.param == "relu" else torch.float32)
    yield request.param
    torch.set_default_dtype(torch.float32)


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("route", [attend, attend_plain])
@pytest.mark.parametrize("name", ["toy", "shrec11"])
def test_a_batch_matches_topomodelx_in_outputs_and_gradients(real, name, activation, route, device, monkeypatch):
    monkeypatch.setattr("mtut.layers.attention.attend", route)
    torch.manual_seed(0)
    ours = torch.nn.ModuleList([HMCLayer((6, 10, 7), 60, activation), HMCLayer((60,) * 3, 24, activation)])
    theirs = Reference([[[6, 10, 7], [60] * 3, [60] * 3], [[60] * 3, [24] * 3, [24] * 3]], 0.2, activation, activation)
    ours.to(device)
    matched = [pair for layers in zip(ours, theirs.layers, strict=True) for pair in matching_parameters(*layers)]
    assert len(matched) == len(list(ours.parameters())) == len(list(theirs.parameters()))
    for mine, other in matched:
        mine.data.copy_(other)

    model = HMC(Task(2)).eval().to(device)
    prepared = prepare(model, real(name).train[::25][:3])
    prepared = [data.apply(lambda x: x.to(torch.get_default_dtype()), "x_0", "x_1", "x_2") for data in prepared]
    batch = collate(model, prepared)
    h = ours[1](ours[0]((batch.x_0, batch.x_1, batch.x_2), batch), batch)
    singly = [theirs(data.x_0, data.x_1, data.x_2, *sparse_neighbourhoods(data)) for data in prepared]
    expected = [torch.cat(rank) for rank in zip(*singly, strict=True)]
    for mine, other in zip(h, expected, strict=True):
        torch.testing.assert_close(mine.cpu(), other, rtol=1e-5, atol=1e-5)
    for outputs in (h, expected):
        sum(rank.square().mean() for rank in outputs).backward()
    for mine, other in matched:
        assert other.grad.abs().max() > 0
        torch.testing.assert_close(mine.grad.cpu(), other.grad, rtol=1e-5, atol=1e-5)
