"""What every model promises."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from mtut import MtutError
from mtut.datasets import load_dataset
from mtut.experts import MeshCNN, MeshWalker, PDMeshNet
from mtut.mesh import random_rotation, shapes
from mtut.model import Task
from mtut.training import MODELS, collate, load_run, prepare, recipe_for, train

SKILLS = [
    pytest.param((name, segment), id=f"{name}-{'segment' if segment else 'classify'}")
    for name, kind in MODELS.items()
    for segment in (False, True)
    if (kind.segments if segment else kind.classifies)
]


@pytest.fixture(params=SKILLS)
def skill(request):
    return request.param


@pytest.fixture
def model(skill, device):
    name, segment = skill
    torch.manual_seed(0)
    return MODELS[name](Task(3, segment=segment), **recipe_for(name, "laptop", segment).settings).to(device).eval()


def logits(model, meshes):
    return model(collate(model, prepare(model, meshes)))


def test_a_batch_equals_its_single_runs(model, lumpy):
    # Normalising over a mesh's own edges magnifies rounding if there are few and they are alike: hence the lumps.
    meshes = [lumpy(0, shapes.tetrahedron()), shapes.icosphere(3), shapes.torus(), shapes.icosphere()]
    singly = torch.cat([logits(model, [mesh]) for mesh in meshes])
    torch.testing.assert_close(logits(model, meshes), singly, atol=1e-4, rtol=1e-4)


def test_units_position_rotation_and_numbering_do_not_matter(model, toy):
    rng, mesh = np.random.default_rng(0), toy.train[0].mesh
    moved = mesh.moved(mesh.vertices @ random_rotation(rng) * 1e3 - 5e4)
    if not isinstance(model, MeshWalker):  # whose walks follow the numbering
        moved = moved.renumbered(rng)
    rows = torch.tensor(moved.stand_in) if model.task.segment else ...
    torch.testing.assert_close(logits(model, [moved])[rows], logits(model, [mesh]), atol=1e-4, rtol=1e-4)


def test_every_parameter_gets_a_gradient(model, toy):
    batch = collate(model.train(), prepare(model, toy.train[:2]))
    rows = len(result := model(batch))
    batch.y, batch.weight = torch.arange(rows, device=result.device) % 3, torch.ones_like(result[:, 0])
    model.loss(result, batch, 0.0).backward()
    assert [name for name, p in model.named_parameters() if p.grad is None or not p.grad.any()] == []


def test_imperfect_meshes_give_finite_logits_and_gradients(model, imperfect):
    result = logits(model.train(), [imperfect, shapes.icosphere()])
    result.sum().backward()
    assert result.isfinite().all()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters() if parameter.grad is not None)
    assert logits(model.eval(), [imperfect]).isfinite().all()


def test_sampling_leaves_the_prepared_data_alone(model, toy):
    prepared = prepare(model.cpu().train(), toy.train[:1])  # sampling is done on the CPU, where results are exact
    before = prepared[0].clone()
    first, second = (model(collate(model, prepared, np.random.default_rng(seed))) for seed in (0, 1))
    assert torch.equal(first, second) == isinstance(model, MeshCNN | PDMeshNet)  # which draw nothing
    assert all(torch.equal(value, prepared[0][key]) for key, value in before if torch.is_tensor(value))


def test_eight_meshes_are_overfitted_and_saving_keeps_the_logits(skill, tmp_path, same_logits):
    name, segment = skill
    data = load_dataset("toy-parts" if segment else "toy")
    eight = data.train[:: len(data.train) // 8][:8]
    options = {"epochs": 25 if segment else 60, "batch_size": 2 if segment else 4, "copies": 0, "votes": 0}
    run = train(name, replace(data, train=eight, test=[]), tmp_path, preset="laptop", aligned=True, **options)
    if segment:
        assert np.mean([np.mean(run.predict(e)["labels"] == e.truth.faces) for e in eight]) > 0.9
    else:
        assert [run.predict(example)["label"] for example in eight] == [example.label for example in eight]
    same_logits(load_run(tmp_path).logits(eight), run.logits(eight), atol=1e-5)
    same_logits(load_run(tmp_path, device="cpu").logits(eight), run.logits(eight))


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        (
            "attwalk",
            "toy-parts",
            "only classifies; to segment, choose from hmc, ngd, meshcnn, meshwalker, pdmeshnet, m",
        ),
        ("meshnet", "toy-parts", "meshnet only classifies"),
        (
            "meshformer",
            "toy",
            "only segments; to classify, choose from hmc, ngd, meshcnn, meshwalker, attwalk, meshnet",
        ),
    ],
)
def test_a_task_that_a_model_lacks_names_the_models_that_have_it(name, data, message):
    with pytest.raises(MtutError, match=message):
        train(name, data)


@pytest.mark.parametrize("preset", ["smoke", "paper"])
def test_the_other_presets_take_a_step(skill, preset, toy, device):
    name, segment = skill
    settings = recipe_for(name, preset, segment).settings
    settings |= {"length": 8} if "length" in settings else {}
    model = MODELS[name](Task(3, segment=segment), **settings).to(device)
    batch = collate(model, prepare(model, toy.train[:2]))
    rows = len(result := model(batch))
    assert result.shape == (sum(len(e.mesh.faces) for e in toy.train[:2]) if segment else 2, 3)
    batch.y, batch.weight = torch.arange(rows, device=device) % 3, torch.ones(rows, device=device)
    model.loss(result, batch, 0.0).backward()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())
