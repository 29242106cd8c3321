import numpy as np
import pytest
import torch

from mtut.mesh import shapes
from mtut.mme import WalkGate
from mtut.mme.imitation import averaged, imitate, imitation_loss
from mtut.model import Task
from mtut.training import collate, prepare
from mtut.training.recipes import mixture_recipe


@pytest.fixture
def build(device):
    torch.manual_seed(0)
    return lambda outputs: WalkGate(Task(outputs), **mixture_recipe("laptop").settings).to(device)


def test_the_paper_gate_has_eight_and_eight_layers_and_the_published_size():
    gate = WalkGate(Task(3), **mixture_recipe("paper").settings)
    assert (len(gate.encoder), len(gate.decoder)) == (8, 8)
    assert sum(parameter.numel() for parameter in gate.parameters()) == pytest.approx(12_682_002, rel=0.005)


@pytest.mark.parametrize(("training", "walks"), [(True, 8), (False, 32)])
def test_walks_cover_two_fifths_of_the_vertices_in_unbroken_windows(build, training, walks):
    gate = build(3).train(training)
    index = collate(gate, prepare(gate, [shapes.torus(25, 10)])).walk_index.T.reshape(walks, 5, 21)
    assert torch.equal(index[:, :-1, -1], index[:, 1:, 0])


def test_walks_of_other_lengths_in_the_batch_change_nothing(build, lumpy):
    gate, meshes = build(3).eval(), [shapes.tetrahedron(), lumpy(0, shapes.icosphere(3)), lumpy(1)]
    singly = torch.cat([gate(collate(gate, prepare(gate, [mesh]))) for mesh in meshes])
    torch.testing.assert_close(gate(collate(gate, prepare(gate, meshes))), singly, atol=1e-5, rtol=0)


def test_imitation_teaches_a_routing_that_follows_the_walks(build, lumpy):
    start = build(2)
    balls, rings = ([lumpy(seed, base) for seed in range(6)] for base in (shapes.icosphere(1), shapes.torus(7, 6)))
    prepared = prepare(start, balls + rings)
    start.calibrate(collate(start, prepared))
    gate = imitate(start, prepared[1:-1], torch.eye(2).repeat_interleave(5, dim=0)[:, None], 20, 5e-3, seed=0)
    batch = collate(gate, [prepared[0], prepared[-1]])
    assert gate(batch).argmax(dim=1).tolist() == [0, 1]
    # Give each mesh the other's walks, and leave all else alone: the scores change sides.
    logits = gate.score_windows(gate.steps(batch, batch.walk_index.flip(1)).transpose(0, 1), batch.windows)
    assert logits.unflatten(0, (2, -1)).mean(dim=1).argmax(dim=1).tolist() == [1, 0]


def test_to_segment_each_window_imitates_its_own_vertices(build):
    gate, mesh = build(2), shapes.icosphere(3)
    batch = collate(gate, [gate.prepare(mesh)])
    north = np.stack([mesh.centres[:, 2] + 1, 1 - mesh.centres[:, 2]], axis=1) / 2
    height = batch.pos[batch.walk_index[1:], 2].mean(dim=0)
    gate.window_logits = lambda _: torch.stack([1 + height, 1 - height], dim=1).log()
    assert imitation_loss(gate, batch, [torch.from_numpy(north)]) < 1e-4
    assert imitation_loss(gate, batch, [torch.from_numpy(1 - north)]) > 0.3


@pytest.mark.parametrize("classes", [3, 5])
def test_averaging_takes_the_bodies_and_makes_a_new_head(build, classes):
    gates = [build(classes) for _ in range(3)]
    for name, tensor in averaged(gates, build, 3).state_dict().items():
        mean = sum(gate.state_dict()[name] for gate in gates) / 3
        assert (tensor.shape == mean.shape and torch.allclose(tensor, mean)) != name.startswith("head")


def test_more_sequences_than_cuda_takes_are_attended_in_parts(monkeypatch):
    gate, sizes = WalkGate(Task(3), width=8, layers=1, heads=2, hidden=8, window=4), []
    windows = torch.tensor([3, 1, 2, 3, 2, 1, 3])
    x = torch.randn(15, 4, 3)
    whole = gate.score_windows(x, windows)
    monkeypatch.setattr("mtut.mme.gate.MAX_SEQUENCES", 4)
    for layer in (*gate.encoder, *gate.decoder):
        layer.register_forward_hook(lambda layer, inputs, output: sizes.append(len(output)))
    torch.testing.assert_close(gate.score_windows(x, windows), whole)
    assert sizes == [4, 4, 4, 3, 4, 3]
