from copy import deepcopy

import pytest
import torch

from mtut.model import Linear, padded


@pytest.mark.parametrize("rows", [2048, 2049, 5001])
def test_a_large_linear_map_trains_as_torchs_does(rows, monkeypatch):
    monkeypatch.setattr("mtut.model.AMD_AVX512", True)
    ours, x, results = Linear(160, 64), torch.randn(rows, 160, requires_grad=True), []
    for layer in (ours, deepcopy(ours).eval()):  # in eval mode it is `nn.Linear`
        y = layer(x)
        results.append([y, *torch.autograd.grad(y.sin().mean(), [x, *layer.parameters()])])
    assert type(results[0][0].grad_fn) is not type(results[1][0].grad_fn)
    torch.testing.assert_close(*results, atol=1e-5, rtol=1e-4)


def test_padding_adds_few_rows_and_gives_few_sizes(monkeypatch):
    monkeypatch.setattr("mtut.model.AMD_AVX512", True)
    sizes = {rows: len(padded(torch.ones(rows, 1))) for rows in range(4097, 8193)}
    assert len(set(sizes.values())) == 16
    assert all(rows <= size < rows * 17 / 16 and size % 16 == 0 for rows, size in sizes.items())
