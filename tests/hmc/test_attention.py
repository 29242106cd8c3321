import pytest
import torch
from topomodelx.nn.combinatorial.hmc import HMC as Reference

from mtut.hmc import HMCLayer
from mtut.hmc.interop import matching_parameters, sparse_neighbourhoods
from mtut.hmc.network import HMC
from mtut.layers.attention import attend, attend_plain
from mtut.model import Task
from mtut.training import collate, prepare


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
