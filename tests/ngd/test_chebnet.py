import torch
from torch_geometric.nn import ChebConv as ReferenceChebConv

from mtut.mesh import shapes
from mtut.model import Task
from mtut.ngd import NGDTransformer
from mtut.ngd.chebnet import ChebConv, Laplacian
from mtut.training import prepare


def test_chebconv_matches_torch_geometric(device):
    torch.manual_seed(0)
    edges = prepare(NGDTransformer(Task(2)), [shapes.icosphere(1)])[0].edge_index.to(device)
    ours, theirs = ChebConv(5, order=4).to(device), ReferenceChebConv(5, 5, K=4).to(device)
    ours.linear.weight.data = torch.cat([linear.weight for linear in theirs.lins], dim=1).detach()
    ours.linear.bias.data.zero_()
    h = torch.randn(42, 5, device=device, requires_grad=True)
    results = ours(h, Laplacian(edges, 42)), theirs(h, edges, lambda_max=2.0)
    torch.testing.assert_close(*results)
    torch.testing.assert_close(*(torch.autograd.grad(result.square().sum(), h) for result in results))
