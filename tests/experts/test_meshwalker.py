import torch

from mtut.experts import MeshWalker
from mtut.model import Task
from mtut.training import collate, prepare, recipe_for


def test_each_walk_is_its_own_training_sample(toy):
    model = MeshWalker(Task(4), **recipe_for("meshwalker", "smoke").settings)
    batch = collate(model, prepare(model, toy.train[:2]))
    batch.y, batch.weight = torch.tensor([1, 3]), torch.ones(2)
    each = model.head(model.walk_features(batch)).flatten(0, 1)
    expected = torch.nn.functional.cross_entropy(each, batch.y.repeat_interleave(4), label_smoothing=0.1)
    torch.testing.assert_close(model.loss(model(batch), batch, 0.1), expected)
