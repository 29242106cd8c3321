import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch_geometric.data import Data

from mtut import MtutError
from mtut.datasets import load_dataset
from mtut.model import Model
from mtut.training import compare, experts_of, gate_weights, load_run, recipe_for, retrieve, train, train_mixture
from mtut.training.checkpoint import RunFolder
from mtut.training.recipes import GATES, mixture_recipe


@pytest.fixture(scope="module")
def small(toy):
    return replace(toy, train=toy.train[::3], test=toy.test[::2])


@pytest.fixture(scope="module")
def experts(small):
    return [train(name, small, epochs=8) for name in ("hmc", "ngd", "meshwalker")]


@pytest.fixture(scope="module")
def mixture(experts, small, tmp_path_factory):
    train_mixture(experts, small, folder := tmp_path_factory.mktemp("mixture"))
    return folder


def test_a_saved_mixture_evaluates_predicts_and_retrieves(mixture, small):
    run = load_run(mixture)
    assert run.evaluate(small) == json.loads((mixture / "metrics.json").read_text())
    assert run.predict(small.test[0].path)["label"] in small.classes
    assert len(retrieve(run, small.test[0], small, top=3)) == 3


def test_only_the_chosen_expert_prepares_and_runs_each_mesh(mixture, small, monkeypatch):
    run, meshes = load_run(mixture), [example.mesh for example in small.test[:3]]
    expected = torch.cat([experts_of(run)[j].logits([mesh]) for j, mesh in zip([2, 0, 2], meshes, strict=True)])
    run.model.doubt = 0.0
    monkeypatch.setattr(run.model.gate, "forward", lambda batch: torch.eye(3)[[2, 0, 2]])
    monkeypatch.setattr(run.model.experts[1], "prepare", None)
    monkeypatch.setattr(run.model.experts[1], "forward", None)
    torch.testing.assert_close(run.logits(meshes), expected, atol=1e-4, rtol=0)


def test_the_gate_learns_to_avoid_a_useless_expert_and_the_given_runs_stay_as_they_were(toy_run, small):
    useless, useful = train("pdmeshnet", small, epochs=1, rate=1e-9), load_run(toy_run)
    before = useful.digest
    for pair, good in [([useless, useful], 1), ([useful, useless], 0)]:
        run = train_mixture(pair, small, epochs=8, balance=0.0, gate_rate=1e-2)
        assert (gate_weights(run, small.test).argmax(axis=1) == good).all()
    assert useful.digest == before


def test_the_comparison_against_a_count_by_hand(mixture, experts, small):
    run, labels = load_run(mixture), np.array([small.classes.index(example.label) for example in small.test])
    table = {name: row["accuracy"] for name, row in compare(run, experts, small).items()}
    v = np.stack([expert.logits(small.test).softmax(dim=1) for expert in experts])
    right, ours = v.argmax(axis=2) == labels, run.logits(small.test).argmax(dim=1).numpy() == labels
    assert table["oracle"]["score"] == right.any(axis=0).mean()
    assert table["soft average"]["score"] == (v.mean(axis=0).argmax(axis=1) == labels).mean()
    assert (right.sum(axis=0) >= 2).mean() <= table["hard vote"]["score"] <= table["oracle"]["score"]
    assert table["mixture"]["score"] == ours.mean() <= table["oracle, in the mixture"]["score"]
    gains = 1.0 * ours - right[1]
    expected = {"score": right[1].mean(), "gain": gains.mean(), "error": gains.std(ddof=1) / 12**0.5}
    assert table["2: ngd"] == pytest.approx(expected)
    with pytest.raises(MtutError, match="must be the mixture's experts, in order"):
        compare(run, experts[::-1], small)


def test_a_resumed_mixture_equals_an_unbroken_one(folder, tmp_path, monkeypatch):
    options = {"experts": ["meshwalker", "meshwalker"], "epochs": 5, "batch_size": 4, "device": "cpu"}
    whole, save = train("mme", folder, **options), RunFolder.save_checkpoint

    def save_and_stop(out, run, optimiser):
        save(out, run, optimiser)
        if len(run.history) == 3 and run.record.model == "mme":
            raise KeyboardInterrupt

    monkeypatch.setattr(RunFolder, "save_checkpoint", save_and_stop)
    with pytest.raises(KeyboardInterrupt):
        train("mme", folder, tmp_path / "run", **options)
    written = (tmp_path / "run/experts/2-meshwalker/run.json").stat().st_mtime_ns
    resumed = train("mme", folder, tmp_path / "run", overwrite=True, **options)
    assert (tmp_path / "run/experts/2-meshwalker/run.json").stat().st_mtime_ns == written
    assert [epoch["steps"] for epoch in resumed.history] == [epoch["steps"] for epoch in whole.history]
    torch.testing.assert_close(resumed.model.state_dict(), whole.model.state_dict(), atol=0, rtol=0)
    assert [expert["seed"] for expert in resumed.record["experts"]] == [0, 1]


def test_a_mixture_segments_with_each_experts_own_last_step(tmp_path):
    data = load_dataset("toy-parts")
    data = replace(data, train=data.train[:6], test=data.test[:2])
    train("mme", data, tmp_path, experts=["ngd", "meshformer"], doubt=0.0)
    run, example = load_run(tmp_path), data.test[0]
    chosen = experts_of(run)[gate_weights(run, [example]).argmax()]
    assert run.predict(example) == chosen.predict(example)
    assert compare(run, [], data)["mixture"]["by_face"]["score"] == pytest.approx(run.metrics["by_face"])


@pytest.mark.parametrize("signal", ["training", "augmented", "held-out"])
def test_each_signal_records_every_mesh_that_it_learned_from(folder, tmp_path, signal):
    run = train_mixture(["meshwalker"] * 2, folder, tmp_path / "run", signal=signal, reward="map", epochs=4)
    expert = load_run(tmp_path / "run/experts/1-meshwalker").record["split"]
    assert len(expert["validation"]) == 2 * (signal == "held-out")
    assert set(run.record.split.train) == {*expert["train"], *expert["validation"]}


def test_grouped_meshes_are_held_out_for_the_gate_unless_a_saved_expert_has_seen_them(small, experts, tmp_path):
    grouped = replace(small, train=[replace(e, group=e.path.name) for e in small.train])
    run = train_mixture(["meshwalker"], grouped, tmp_path / "new", validation=0.25, epochs=1)
    assert (run.record.recipe.signal, "validation" in run.history[0]) == ("held-out", True)
    assert not set(run.record.split.validation) & set(run.record.split.train)
    run = train_mixture([experts[0], "meshwalker"], grouped, tmp_path / "saved", epochs=1)
    assert run.record.recipe.signal != "held-out"
    assert len(load_run(tmp_path / "saved/experts/2-meshwalker").record.split.train) == len(small.train)


@pytest.mark.parametrize("gate", GATES)
def test_any_classifier_can_be_the_gate(gate, experts, small, tmp_path):
    run = train_mixture(experts[::2], small, tmp_path, gate=gate, epochs=1, imitation_meshes=4, signal="training")
    torch.testing.assert_close(load_run(tmp_path).logits(small.test), run.logits(small.test))


def test_the_paper_preset_takes_its_steps(folder):
    run = train_mixture(
        [train("meshcnn", folder)] * 2, folder, preset="paper", epochs=1, imitation=1, walks=1, test_walks=1
    )
    assert len(run.model.gate.decoder) == 8
    assert np.isfinite(run.history[0]["loss"])


class Spread(Model):
    def __init__(self, task):
        super().__init__(task)
        self.head = torch.nn.Linear(3, task.classes)

    def prepare(self, mesh):
        return Data(x=torch.tensor(mesh.vertices.std(axis=0)).float()[None])

    def forward(self, batch):
        return self.head(batch.x)


def test_a_readers_own_model_is_an_expert(folder, tmp_path):
    run = train_mixture([Spread, "meshcnn"], folder, tmp_path / "run")
    with pytest.raises(MtutError, match="model=Spread"):
        load_run(tmp_path / "run")
    assert load_run(tmp_path / "run", Spread).evaluate(folder) == run.metrics


def test_unfit_experts_are_refused(experts, small, folder, mixture):
    cases = [
        ([experts[0], "meshcnn"], load_dataset(folder), "its classes are not those of shapes: only one has 'ball'"),
        (experts, replace(small, train=small.train[1:], test=small.train[:1]), "trained on 1 of the test meshes"),
        ([experts[0], train("hmc", small, epochs=1, aligned=True)], small, "aligned is False and True"),
        (["meshcnn", "meshformer"], small, "meshformer only segments"),
        (["meshcnn", "meshcn"], small, "meshcn: not a run's folder.* nor a model"),
        ([mixture], small, "a mixture cannot be an expert"),
        ("meshcnn", small, "must be a list"),
    ]
    for given, data, message in cases:
        with pytest.raises(MtutError, match=message):
            train_mixture(given, data)
    with pytest.raises(MtutError, match="needs 5% of the training meshes that no expert has seen"):
        train_mixture(experts, small, signal="held-out")


@pytest.mark.parametrize(
    "options", [{"balance": 2}, {"signal": "test"}, {"gate": "x"}, {"widht": 3}, {"copies": 1}, {"gate_rate": -1}]
)
def test_bad_options_are_named(options):
    with pytest.raises(MtutError, match=next(iter(options))):
        train("mme", "toy", **options)


def test_an_expert_is_trained_again_when_the_labels_change(folder, tmp_path):
    data, labels = load_dataset(folder), []
    swapped = [replace(e, label="ring" if e.label == "ball" else "ball") for e in data.train]
    for examples in (data.train, swapped):
        train("mme", replace(data, train=examples), tmp_path / "mix", experts=["hmc"], overwrite=True)
        labels.append(load_run(tmp_path / "mix/experts/1-hmc").predict(folder / "ball/0.obj")["label"])
    assert labels == ["ball", "ring"]


def test_an_expert_is_trained_again_when_its_recipe_changes(folder, tmp_path):
    out = tmp_path / "mix/experts/1-hmc"
    train("hmc", folder, out, epochs=1, width=4)
    with pytest.raises(MtutError, match="1-hmc: already holds run.json"):
        train("mme", folder, tmp_path / "mix", experts=["hmc"])
    run = train("mme", folder, tmp_path / "mix", experts=["hmc"], overwrite=True)
    assert run.record.experts[0].recipe == recipe_for("hmc")


def test_an_interrupted_overwrite_loses_no_expert_and_a_finished_one_leaves_no_old_one(folder, tmp_path, monkeypatch):
    def files():
        return {path: path.read_bytes() for path in [*tmp_path.glob("mix/experts/*/*.*"), tmp_path / "mix/run.json"]}

    def stop(*arguments):
        raise KeyboardInterrupt

    train("mme", folder, tmp_path / "mix", experts=["hmc", "meshwalker", "meshnet"])
    (tmp_path / "mix/experts/2-meshwalker/notes.txt").write_text("mine")
    before, options = files(), {"experts": ["hmc"], "seed": 1, "overwrite": True}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("mtut.training.mixture.fit_mixture", stop)
        train("mme", folder, tmp_path / "mix", **options)
    assert files() == before
    train("mme", folder, tmp_path / "mix", **options)
    assert load_run(tmp_path / "mix/experts/1-hmc").record.seed == 1
    assert sorted(path.name for path in tmp_path.glob("mix/*/*/")) == ["1-hmc", "2-meshwalker"]
    assert [path.name for path in tmp_path.glob("mix/experts/2-*/*")] == ["notes.txt"]


def test_an_overwrite_keeps_the_earlier_experts_that_it_was_given(folder, tmp_path):
    train("mme", folder, tmp_path / "mix", experts=["meshwalker", "hmc"])
    run = train("mme", folder, tmp_path / "mix", experts=[tmp_path / "mix/experts/2-hmc"], overwrite=True)
    assert load_run(tmp_path / "mix/experts/2-hmc").record.recipe == run.record.experts[0].recipe


class Memoriser(Model):
    """Learns each training mesh by heart, from a hash of it."""

    def __init__(self, task):
        super().__init__(task)
        self.table = torch.nn.Embedding(9973, task.classes)

    def prepare(self, mesh):
        return Data(x=torch.tensor([int(mesh.digest, 16) % 9973]))

    def forward(self, batch):
        return 30 * self.table(batch.x)  # and is sure of every answer


@pytest.mark.parametrize("validation", [0.0, 0.25])
def test_the_safeguard_prefers_an_expert_that_generalises_to_one_that_memorises(toy, tmp_path, validation, epochs_run):
    options = {"validation": validation, "curves": False}
    pair = [
        train(Memoriser, toy, epochs=20, rate=1.0, smoothing=0.0, weight_decay=0.0, **options),
        train("hmc", toy, **options),
    ]
    assert pair[0].history[-1]["accuracy"] == 1
    options |= {"epochs": 6, "gate": "dense", "imitation": 0, "entropy": 0.0, "gate_rate": 1e-2, "balance": 0.0}
    assert train_mixture(pair, toy, **options).metrics["accuracy"] < pair[1].metrics["accuracy"] - 0.3
    epochs_run.clear()
    train_mixture(pair, toy, tmp_path, safeguard=True, **options)
    assert (len(epochs_run) == 6) == bool(validation)  # with no validation meshes, a trial is trained too
    run = load_run(tmp_path, Memoriser)
    assert run.record.fallback == 1 and [path.name for path in tmp_path.glob("*/")] == ["report"]
    torch.testing.assert_close(run.logits(toy.test), pair[1].logits(toy.test), atol=1e-4, rtol=0)
    assert (gate_weights(run, toy.test[:2]) == [0, 1]).all()


def test_the_safeguard_undoes_a_mixing_that_ruins_the_experts_and_keeps_one_that_does_not(toy):
    expert = train("hmc", toy, validation=0.25)
    for rate, fallback in [(1.0, 0), (1e-9, None)]:
        run = train_mixture([expert], toy, validation=0.25, safeguard=True, rate=rate, epochs=1, imitation=0)
        assert (run.record.fallback, run.metrics["accuracy"]) == (fallback, expert.metrics["accuracy"])


def test_no_addition_is_on_under_the_paper_preset():
    for segment in (False, True):
        paper, laptop = mixture_recipe("paper", segment), mixture_recipe("laptop", segment)
        for name in ("entropy", "improvement", "doubt", "safeguard"):
            assert getattr(laptop, name) and not getattr(paper, name)
