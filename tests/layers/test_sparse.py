import pytest
import torch

from mtut.layers import sparse


def test_sparse_sums_and_their_gradients():
    x, y = (torch.randn(rows, 3, dtype=torch.float64, requires_grad=True) for rows in (4, 5))
    weights = torch.randn(9, dtype=torch.float64, requires_grad=True)
    pairs = torch.randint(4, (9,)), torch.randint(5, (9,))
    matrix = torch.sparse_coo_tensor(torch.stack(pairs), weights, (4, 5), check_invariants=True).to_dense()
    for mix, dots in [(sparse.mix, sparse.dots), (sparse.mix_plain, sparse.dots_plain)]:
        torch.testing.assert_close(mix(y, weights, *pairs, 4), matrix @ y)
        torch.testing.assert_close(dots(x, y, *pairs), (x @ y.T)[pairs])
    assert torch.autograd.gradcheck(sparse.mix, (y, weights, *pairs, 4))
    assert torch.autograd.gradcheck(sparse.dots, (x, y, *pairs))
    with pytest.raises(IndexError):
        sparse.mix(y, weights, *pairs, 1)
