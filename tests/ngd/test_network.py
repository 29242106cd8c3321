import pytest
import torch

from mtut import MtutError
from mtut.mesh import Mesh, shapes
from mtut.model import Task
from mtut.ngd import NGDTransformer
from mtut.training import collate, prepare

TET, BALL = shapes.tetrahedron(), shapes.icosphere(1)


APART = Mesh([*BALL.vertices, *BALL.vertices + 3], [*BALL.faces, *BALL.faces + 42])


@pytest.mark.parametrize("mesh", [TET, APART, Mesh([*TET.vertices, [5, 5, 5]], TET.faces)])
@pytest.mark.parametrize("encoding", ["laplacian", "ngd"])
def test_more_eigenvectors_and_navigators_than_vertices(mesh, encoding):
    model = NGDTransformer(Task(2), encoding=encoding, navigators=256).eval()
    batch = collate(model, prepare(model, [mesh]))
    assert batch.eigenvectors.shape[1] == 16 and model(batch).isfinite().all()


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


@pytest.mark.parametrize(("features", "first"), [("all", 0), ("intrinsic", 6), ("local", 22), ("none", 38)])
def test_a_network_reads_only_its_own_features(features, first, lumpy):
    model = NGDTransformer(Task(3, segment=True), width=16, features=features).eval()
    batch = collate(model, prepare(model, [lumpy()]))
    (gradient,) = torch.autograd.grad(model(batch.apply(torch.Tensor.requires_grad_, "x")).square().sum(), batch.x)
    assert gradient.any(dim=0).tolist() == [column >= first for column in range(38)]


@pytest.mark.parametrize("layers", [0, 1])
def test_with_no_transformer_a_face_sees_only_its_surroundings(layers, lumpy):
    model = NGDTransformer(Task(3, segment=True), width=16, layers=layers, local_layers=1).eval()
    mesh = lumpy(base=shapes.icosphere(2))
    batch = collate(model, prepare(model, [mesh]))
    (gradient,) = torch.autograd.grad(model(batch.apply(torch.Tensor.requires_grad_, "x"))[0].sum(), batch.x)
    far = torch.from_numpy(mesh.vertices @ mesh.centres[0] < -0.2)
    assert gradient[far].any() == bool(layers)


@pytest.mark.parametrize(("patches", "expected"), [(None, 13), (48, 48), (1000, 162)])
def test_the_number_of_patches(patches, expected, lumpy):
    model = NGDTransformer(Task(2), patches=patches).eval()
    assert len(collate(model, prepare(model, [lumpy(base=shapes.icosphere(2))])).patch.unique()) == expected
