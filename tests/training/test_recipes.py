import pytest

from mtut.model import Task
from mtut.training import MODELS, recipe_for
from mtut.training.recipes import one_cycle


def test_the_schedule():
    assert [one_cycle(done) for done in (0, 0.075, 0.15, 0.575, 1)] == pytest.approx([0, 0.5, 1, 0.5, 0])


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
