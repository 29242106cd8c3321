import itertools

import numpy as np
import pytest
import torch
from torch_geometric.nn import ChebConv as ReferenceChebConv

from mtut import MtutError
from mtut.mesh import Mesh, shapes
from mtut.model import Task
from mtut.ngd import NGDTransformer, crf
from mtut.ngd.chebnet import ChebConv, Laplacian
from mtut.ngd.encoding import ngd
from mtut.ngd.tokenizer import Tokenizer, best_of_each_patch, up_pool_to_kept, up_pool_to_patch
from mtut.ngd.transformer import GraphTransformerLayer
from mtut.training import collate, prepare


def test_eq_4_by_hand():
    phi = torch.tensor([[0.0, 1, 2, 3], [1, 1, 0, 2]])  # the squared distance is 6, and the root of N_n is 2
    torch.testing.assert_close(ngd(phi, phi, alpha=0.5), torch.tensor([[0, -1.5], [-1.5, 0]]).exp())


def test_pooling_and_up_pooling_by_hand():
    patch = torch.tensor([1, 0, 1, 1, 3, 3])
    g = best_of_each_patch(torch.tensor([0.1, -5, 0.9, 0.5, 1, 2]), patch, patches=4, keep=2)
    assert g.tolist() == [[1, 2, -1, 5], [-1, 3, -1, 4]]
    z = torch.tensor([[1.0, 2, 99, 4], [99, 6, 99, 8]])[..., None]
    assert up_pool_to_kept(z, g, 6).ravel().tolist() == [0, 1, 2, 6, 8, 4]
    assert up_pool_to_patch(z, g, patch).ravel().tolist() == [4, 1, 4, 4, 6, 6]


def test_sag_scores_stay_within_their_patch():
    torch.manual_seed(0)
    tokenizer, h, patch = Tokenizer(3, 1), torch.randn(4, 3), torch.tensor([0, 0, 1, 1])
    path = torch.tensor([[0, 1, 1, 2, 2, 3], [1, 0, 2, 1, 3, 2]])
    before, after = (tokenizer.scores(x, path, patch) for x in (h, h + torch.eye(4)[2, :, None]))
    assert (before != after).tolist() == [False, False, True, True]


@pytest.mark.parametrize("last", [False, True])
def test_the_batched_layer_equals_the_equations_token_by_token(last):
    torch.manual_seed(0)
    layer = GraphTransformerLayer(2, 6, heads=3, last=last, skip=False)
    for parameter in layer.parameters():
        parameter.data.normal_()
    h, e, present = torch.randn(2, 2, 4, 6), torch.rand(2, 2, 4, 4), torch.ones(2, 2, 4, dtype=bool)
    present[1, 0, 2] = False
    result = layer(h, e, present)
    for s, b, i in itertools.product(range(2), range(2), range(4)):
        q, k, v = (h[s, b] @ layer.w_qkv[s]).chunk(3, dim=1)
        q, k, v = (x.view(4, 3, -1) for x in (q + layer.b_q[s, 0], k, v + layer.b_v[s, 0]))
        heads, others = [], present[s, b].nonzero().ravel()
        for c in range(3):
            scores = [q[i, c] @ (k[j, c] + layer.w_e[s, 0, c, :, 0] * e[s, b, i, j]) for j in others]
            heads.append((torch.stack(scores) / q.shape[-1] ** 0.5).softmax(0) @ v[others, c])
        expected = torch.stack(heads).mean(0) if last else torch.cat(heads)
        if not last:
            normal = (expected - expected.mean()) / (expected.var(correction=0) + 1e-5).sqrt()
            expected = (normal * layer.gain[s, 0, 0] + layer.shift[s, 0, 0]).relu() + expected
        torch.testing.assert_close(result[s, b, i], expected, atol=1e-4, rtol=1e-4)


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


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("classes", [2, 3])
def test_the_crf_against_brute_force(classes, seed):
    rng = np.random.default_rng(seed)
    problem = (
        rng.random((7, classes)),
        np.array([(a, b) for a in range(7) for b in range(a)]).T,
        rng.random(21) ** 6,
    )
    labels = crf.minimise(*problem)
    every = np.array(list(itertools.product(range(classes), repeat=7)))
    # With two labels nothing is better; with more, nothing that switches faces to one label.
    rivals = every if classes == 2 else [c for c in every if len(set(c[c != labels])) <= 1]
    assert crf.energy(labels, *problem) == pytest.approx(min(crf.energy(c, *problem) for c in rivals))


@pytest.mark.parametrize(("height", "cost"), [(0, 2), (-1, 2), (1, 2 / (1 + (np.pi / 4 / crf.CREASE) ** 2))])
def test_a_border_is_cheap_only_in_a_valley(height, cost):
    hinge = Mesh([[0, 0, 0], [2, 0, 0], [1, 1, 0], [1, -1, height]], [[0, 1, 2], [1, 0, 3]])
    assert crf.border_costs(hinge)[1] == pytest.approx([cost])


def test_the_crf_removes_a_speck_and_keeps_a_part():
    model, sphere = NGDTransformer(Task(2, aligned=True, segment=True), width=8).eval(), shapes.icosphere(2)
    truth = torch.tensor(sphere.centres[:, 2] > 0).long()
    logits = 4 * torch.eye(2)[truth]
    logits[sphere.centres[:, 2].argmax()] = torch.tensor([0.5, 0])
    labels = model.refine(logits, collate(model, prepare(model, [sphere]))).argmax(dim=1)
    away_from_the_border = np.abs(sphere.centres[:, 2]) > 0.2
    assert torch.equal(labels[away_from_the_border], truth[away_from_the_border])


@pytest.mark.parametrize(
    "settings",
    [
        {"encoding": "laplacian"},
        {"encoding": "none"},
        {"navigators": 100},
        {"pooling": "topk"},
        {"up_pooling": "kept"},
        {"geodesics": "edges"},
        {"skip": False},
        {"keep": 16},
    ],
    ids=str,
)
def test_every_variant_trains_all_its_weights_on_large_and_tiny_meshes(settings, lumpy, device):
    torch.manual_seed(0)
    model = NGDTransformer(Task(3, segment=True), width=16, **settings).to(device)
    logits = model(collate(model, prepare(model, [shapes.tetrahedron(), lumpy(0, shapes.icosphere(2))])))
    logits.square().sum().backward()
    assert logits.shape == (324, 3)
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())
    assert all(layer.w_qkv.grad.any() for layer in model.encoder.layers)


def test_bad_settings():
    for settings in [{"encoding": "sine"}, {"width": 30}, {"alpha": 0}]:
        with pytest.raises(MtutError):
            NGDTransformer(Task(2), **settings)
