"""What every model promises."""

import numpy as np
import pytest
import torch

from mtut.datasets import Dataset
from mtut.mesh import random_rotation, shapes
from mtut.model import Task
from mtut.training import MODELS, collate, load_run, prepare, recipe_for, train


@pytest.fixture(params=MODELS)
def name(request):
    return request.param


@pytest.fixture(params=["classify", "segment"])
def model(request, name, device):
    torch.manual_seed(0)
    return (
        MODELS[name](Task(3, segment=request.param == "segment"), **recipe_for(name, "laptop").settings)
        .to(device)
        .eval()
    )


def logits(model, meshes):
    return model(collate(model, prepare(model, meshes)))


def test_a_batch_equals_its_single_runs(model):
    meshes = [shapes.tetrahedron(), shapes.icosphere(3), shapes.torus(), shapes.icosphere()]
    singly = torch.cat([logits(model, [mesh]) for mesh in meshes])
    torch.testing.assert_close(logits(model, meshes), singly, atol=1e-4, rtol=1e-4)


def test_units_position_rotation_and_numbering_do_not_matter(model, toy):
    rng, mesh = np.random.default_rng(0), toy.train[0].mesh
    moved = mesh.moved(mesh.vertices @ random_rotation(rng) * 1e3 - 5e4).renumbered(rng)
    rows = torch.tensor(moved.stand_in) if model.task.segment else ...
    torch.testing.assert_close(logits(model, [moved])[rows], logits(model, [mesh]), atol=1e-4, rtol=1e-4)


def test_every_parameter_gets_a_gradient(model, toy):
    logits(model.train(), toy.train[:2]).square().sum().backward()
    assert [name for name, p in model.named_parameters() if p.grad is None or not p.grad.any()] == []


def test_imperfect_meshes_give_finite_logits_and_gradients(model, imperfect):
    result = logits(model.train(), [imperfect, shapes.icosphere()])
    result.sum().backward()
    assert result.isfinite().all()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


def test_sampling_leaves_the_prepared_data_alone(model, toy):
    prepared = prepare(model.train(), toy.train[:1])
    before = prepared[0].clone()
    first, second = (model(collate(model, prepared, np.random.default_rng(seed))) for seed in (0, 1))
    assert not torch.allclose(first, second)
    assert all(torch.equal(value, prepared[0][key]) for key, value in before if torch.is_tensor(value))


def test_eight_meshes_are_overfitted_and_saving_keeps_the_logits(name, toy, tmp_path):
    eight = toy.train[::9]
    run = train(name, Dataset("eight", toy.classes, eight, []), tmp_path, preset="laptop", epochs=60)
    assert [run.predict(example)["label"] for example in eight] == [example.label for example in eight]
    torch.testing.assert_close(load_run(tmp_path).logits(eight), run.logits(eight))
    torch.testing.assert_close(load_run(tmp_path, device="cpu").logits(eight), run.logits(eight), atol=1e-3, rtol=0)
