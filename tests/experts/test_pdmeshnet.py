import numpy as np
import torch
from torch_geometric.nn import GATConv

from mtut.experts import PDMeshNet
from mtut.experts.pdmeshnet.contraction import contract, graphs_of
from mtut.experts.pdmeshnet.network import Head
from mtut.mesh import Mesh, shapes
from mtut.model import Task


def test_dual_features_of_a_hinge_by_hand():
    hinge = Mesh([[0, 0, 0], [3, 0, 0], [0, 4, 0], [0, 0, -3]], [[1, 0, 3], [0, 1, 2]])  # a convex right angle
    data = PDMeshNet(Task(2)).prepare(hinge)
    np.testing.assert_allclose(data.x[:, 0], [4.5 / 10.5, 6 / 10.5])
    np.testing.assert_allclose(data.edge_attr, [[np.pi / 2, 3 / 4, 3 / 4, 3 / 5, 1, 0.5**0.5, 1]], rtol=1e-6)


def test_the_primal_dual_step_against_gatconv_and_a_dense_softmax():
    links = torch.from_numpy(shapes.icosphere(1).hinges // 3)
    graphs, head = graphs_of(torch.zeros(80, dtype=torch.long), links), Head((2, 3), 5)
    assert torch.bincount(graphs.dual_links[0]).tolist() == [4] * 120
    x, y = torch.randn(80, 2), torch.randn(120, 3)
    new_x, new_y, _ = head(x, y, graphs)
    reference = GATConv(3, 5, add_self_loops=False, bias=False)
    reference.lin.weight.data = head.dual.weight.T
    reference.att_dst.data, reference.att_src.data = head.dual.a.view(2, 1, 1, 5)
    torch.testing.assert_close(new_y, reference(y, graphs.dual_links.long()))
    scores = torch.full((80, 80), -torch.inf)
    scores[*links] = scores[*links.flip(0)] = torch.nn.functional.leaky_relu(head.p(new_y.relu())[:, 0], 0.2)
    torch.testing.assert_close(new_x, scores.softmax(dim=1) @ head.u(x))


def test_contraction_by_hand():
    # Two meshes: a square of four faces with a diagonal link and a tail, and a pair.
    links = torch.tensor([[0, 1], [1, 2], [2, 3], [3, 0], [0, 2], [3, 4], [5, 6]]).T
    graphs = graphs_of(torch.tensor([0, 0, 0, 0, 0, 1, 1]), links)
    coarse, cluster, successor = contract(graphs, torch.tensor([0.9, 0.8, 0.1, 0.2, 0.3, 0.4, 1.0]), keep=2 / 3)
    assert cluster.tolist() == [0, 0, 0, 1, 2, 3, 4]
    assert successor.tolist() == [-1, -1, 0, 0, -1, 1, 2]
    assert coarse.links.T.tolist() == [[0, 1], [1, 2], [3, 4]]
    assert sorted(coarse.dual_links.T.tolist()) == [[0, 1], [1, 0]]
    assert coarse.mesh.tolist() == [0, 0, 0, 1, 1]
