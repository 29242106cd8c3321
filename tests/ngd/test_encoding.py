import torch

from mtut.ngd.encoding import ngd


def test_eq_4_by_hand():
    phi = torch.tensor([[0.0, 1, 2, 3], [1, 1, 0, 2]])  # the squared distance is 6, and the root of N_n is 2
    torch.testing.assert_close(ngd(phi, phi, alpha=0.5), torch.tensor([[0, -1.5], [-1.5, 0]]).exp())
