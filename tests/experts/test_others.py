import numpy as np
import pytest
import torch
from torch_geometric.data import Batch
from torch_geometric.nn import GATConv

from mtut.experts import MeshWalker, PDMeshNet
from mtut.experts.attwalk import CrossWalkAttention
from mtut.experts.meshformer import Relation, clusters_of
from mtut.experts.meshnet import KernelCorrelation
from mtut.experts.pdmeshnet.contraction import contract, graphs_of
from mtut.experts.pdmeshnet.network import Head
from mtut.layers import sparse
from mtut.layers.pooling import argsort_per_mesh
from mtut.layers.walks import StepFeatures, prepare_for_walks, sample_walks
from mtut.mesh import Mesh, random_rotation, shapes
from mtut.model import Task
from mtut.training import MODELS, collate, prepare, recipe_for


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize(
    ("name", "classes", "segment", "changes", "published"),
    [
        ("meshcnn", 30, False, {}, 1_323_386),
        ("meshcnn", 8, True, {}, 2_279_720),
        ("meshwalker", 30, False, {}, 12_632_576 + 513 * 30),
        ("meshwalker", 8, True, {}, 12_632_576 + 513 * 8),
        ("meshnet", 40, False, {}, 4_252_327),
        ("pdmeshnet", 30, False, {}, 567_000),
        ("pdmeshnet", 8, True, {}, 172_000),
        ("pdmeshnet", 4, True, {"heads": 1}, 77_000),
    ],
)
def test_paper_presets_have_the_published_sizes(name, classes, segment, changes, published):
    model = MODELS[name](Task(classes, segment=segment), **recipe_for(name, "paper", segment, **changes).settings)
    assert sum(parameter.numel() for parameter in model.parameters()) == pytest.approx(published, rel=0.02)


@pytest.mark.parametrize(
    ("name", "step", "share"),
    [
        ("meshcnn", 500, 1),
        ("meshcnn", 1500, 0.5),
        ("meshwalker", 0, 0.01),
        ("meshwalker", 30_000, 1),
        ("meshnet", 1000, 0.5),
        ("meshformer", 450, 0.81),
    ],
)
def test_published_schedules(name, step, share):
    recipe = recipe_for(name, "paper", name == "meshformer")
    assert recipe.rate_at(step, batches=10, epochs=200) == pytest.approx(share * recipe.rate)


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


def test_near_ties_go_by_number_within_each_mesh():
    assert argsort_per_mesh(torch.tensor([2.000001, 2, 1, 5, 0]), np.array([0, 0, 0, 1, 1])).tolist() == [2, 0, 1, 4, 3]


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


def step_features(mesh):
    batch = Batch.from_data_list([sample_walks(prepare_for_walks(mesh), 8, 30, np.random.default_rng(0))])
    return StepFeatures("invariant", aligned=False)(batch, batch.walk_index).flatten(0, 1)


def test_step_features_ignore_rotation_and_fit_a_sphere(lumpy):
    mesh = lumpy()
    turned = mesh.moved(mesh.vertices @ random_rotation(np.random.default_rng(0)) + 3)
    torch.testing.assert_close(step_features(turned), step_features(mesh), atol=1e-5, rtol=0)
    sphere = shapes.icosphere(3)
    assert prepare_for_walks(sphere).curvature[:, 0].sum() == pytest.approx(4 * np.pi)  # Gauss-Bonnet
    features = step_features(sphere)
    half_chord = (features[:, 0].exp() - 1e-3) / 2
    torch.testing.assert_close(features[:, 3:5], half_chord[:, None] * torch.tensor([-1, 1]), atol=0.01, rtol=0)
    torch.testing.assert_close(features[:, [9, 12]], torch.ones(240, 2), atol=1e-3, rtol=0)
    assert torch.equal(features[:, 1] > 0, features[:, 2] == 1)  # every edge is convex


def test_each_walk_is_its_own_training_sample(toy):
    model = MeshWalker(Task(4), **recipe_for("meshwalker", "smoke").settings)
    batch = collate(model, prepare(model, toy.train[:2]))
    batch.y, batch.weight = torch.tensor([1, 3]), torch.ones(2)
    each = model.head(model.walk_features(batch)).flatten(0, 1)
    expected = torch.nn.functional.cross_entropy(each, batch.y.repeat_interleave(4), label_smoothing=0.1)
    torch.testing.assert_close(model.loss(model(batch), batch, 0.1), expected)


def test_cross_walk_attention_weighs_the_walks_in_any_order():
    attention, x, order = CrossWalkAttention(6), torch.randn(1, 5, 6), torch.randperm(5)
    q, k, v = attention.qkv(x[0]).chunk(3, dim=1)
    torch.testing.assert_close(attention(x)[0], ((q @ k.T / 6**0.5).softmax(dim=1) @ v).softmax(dim=0))
    torch.testing.assert_close(attention(x[:, order]), attention(x)[:, order])


def test_kernel_correlation_equals_its_definition():
    layer, neighbours = KernelCorrelation(3), torch.randint(7, (7, 3))
    normal = torch.nn.functional.normalize(torch.randn(7, 3))
    polar, azimuth = layer.polar.view(4, 3), layer.azimuth.view(4, 3)
    m = torch.stack([polar.sin() * azimuth.cos(), polar.sin() * azimuth.sin(), polar.cos()], dim=2)
    n = torch.cat([normal[:, None], normal[neighbours]], dim=1)
    expected = torch.exp(-(n[:, :, None, None] - m).square().sum(dim=4) / 0.08).mean(dim=(1, 2))
    torch.testing.assert_close(layer(normal, neighbours), expected)


def test_a_relation_equals_dense_attention_head_by_head():
    relation, (q, k, v) = Relation(6, 2, lone=False), torch.randn(3, 4, 6)
    for parameter in relation.parameters():
        torch.nn.init.normal_(parameter)
    heads = [
        (relation.mu[h] * q[:, c] @ (k[:, c] @ relation.a[h]).T / 3**0.5).softmax(dim=1) @ v[:, c] @ relation.m[h]
        for h, c in enumerate([slice(0, 3), slice(3, 6)])
    ]
    torch.testing.assert_close(relation(q, k, v, *torch.ones(4, 4).nonzero().T), torch.cat(heads, dim=1))


def test_clusters_keep_to_one_piece():
    ball = shapes.icosphere(2)
    two = Mesh([*ball.vertices, *ball.vertices * 0.1], [*ball.faces, *ball.faces + 162])
    cluster = clusters_of(two, 6)
    assert set(cluster) == set(range(6))
    assert not set(cluster[:162]) & set(cluster[162:])
