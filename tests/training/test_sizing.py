from collections import Counter
from dataclasses import replace

import pytest
import torch

from mtut.datasets import load_dataset
from mtut.model import Task
from mtut.training import MODELS, devices, recipe_for, train
from mtut.training.sizing import changes_for, oversampled


def test_rare_classes_are_repeated(toy):
    rare = replace(toy, train=toy.train[:12] + toy.train[12:15] + toy.train[24:25])
    assert changes_for(toy, "hmc", recipe_for("hmc", "laptop")) == {}
    assert changes_for(rare, "hmc", recipe_for("hmc", "laptop")) == {"oversampling": 0.5}
    assert list(Counter(rare.train[i].label for i in oversampled(rare, 0.5)).values()) == [12, 6, 3]
    assert oversampled(rare, 0) == list(range(16))


def test_many_parts_get_a_larger_recipe_and_few_upright_ones_the_presets():
    parts, recipe = load_dataset("toy-parts"), recipe_for("ngd", "laptop", segment=True)
    assert changes_for(parts, "ngd", recipe) == {}
    many = replace(parts, classes=list(map(str, range(149))), aligned=False)
    larger = recipe_for("ngd", "laptop", True, **changes_for(many, "ngd", recipe))
    assert larger.min_steps > recipe.min_steps and larger.faces[1] > recipe.faces[1] and larger.views > 1
    assert larger.settings["width"] > recipe.settings["width"] and larger.settings["more_radii"]


def test_what_the_user_gives_comes_before_what_the_data_suggests():
    parts = load_dataset("toy-parts")
    few = replace(parts, train=parts.train[:2], test=parts.test[:1], aligned=False)
    run = train("ngd", few, preset="laptop", epochs=1, copies=0, views=2, width=8)
    assert (len(run.history), run.record.recipe.views) == (1, 2) and run.record.recipe.settings["more_radii"]
    assert len(run.predict(few.test[0])["labels"]) == 500


def test_two_threads_train_what_one_would(monkeypatch):
    parts, runs = load_dataset("toy-parts"), []
    few = replace(parts, train=parts.train[:7], test=[])
    for workers in (1, 2, 2):
        monkeypatch.setattr(devices, "workers_for", lambda *_, workers=workers: workers)
        runs.append(train("ngd", few, preset="smoke", epochs=2, copies=0, batch_size=3, device="cpu"))
    assert runs[1].digest == runs[2].digest
    for one, two in zip(runs[0].history, runs[1].history, strict=True):
        assert (one["loss"], one["accuracy"]) == pytest.approx((two["loss"], two["accuracy"]), abs=2e-3)


@pytest.mark.parametrize(("name", "faces", "workers"), [("ngd", 1500, 2), ("ngd", 500, 1), ("pdmeshnet", 1500, 1)])
def test_only_large_independent_halves_get_a_thread_each(name, faces, workers, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    assert devices.workers_for(MODELS[name](Task(2, segment=True, faces=faces)), batch_size=2) == workers
