import pytest
import torch
from torch import nn

from mtut.experts.meshformer import Relation
from mtut.hmc import HMC, HMCLayer
from mtut.model import Model
from mtut.reproduce.claims import published_figure
from mtut.reproduce.experiments import EXPERIMENTS
from mtut.reproduce.fingerprint import Fingerprints
from mtut.reproduce.results import stored_rows
from mtut.training import MODELS


@pytest.fixture(scope="module")
def fingerprints():
    return Fingerprints("laptop")


def is_current(name):
    row = EXPERIMENTS[name].rows[0]
    return Fingerprints("laptop").is_current(row, stored_rows(name, "laptop")[row.label])


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_the_committed_results_are_current(name, fingerprints):
    results = stored_rows(name, "laptop")
    assert list(results) == [row.label for row in EXPERIMENTS[name].rows]
    for row in EXPERIMENTS[name].rows:
        result, advice = results[row.label], f"run `mtut reproduce {name} --stale`"
        assert fingerprints.is_current(row, result), advice
        assert result["published_percent"] == published_figure(name, row.label)


@pytest.mark.parametrize(
    ("name", "target", "edit"),
    [
        ("hmc-shrec11", "mtut.layers.attention.SLOPE", 0.1),
        ("hmc-shrec11", "mtut.hmc.layer.HMCLayer.merge", lambda self, first, second=None: first.relu()),
        ("hmc-shrec11", "mtut.layers.attention.glorot", lambda *shape: nn.Parameter(torch.randn(shape))),
        ("hmc-shrec11", "mtut.mesh.features.LOG_RANGE", (0.9, 1.1)),
        ("ngd-coseg", "mtut.ngd.network.ngd", lambda phi_i, phi_j, alpha: (-torch.cdist(phi_i, phi_j)).exp()),
        ("ngd-coseg", "mtut.ngd.network.NGDTransformer.refine", Model.refine),
        ("experts-shrec11-10", "mtut.experts.meshwalker.MeshWalker.loss", lambda self, logits, *_: -logits.sum()),
        ("mme-human", "mtut.mme.gate.position_codes", torch.zeros),
        ("mme-human", "mtut.mme.losses.CAP_PROBABILITY", 0.8),
    ],
)
def test_an_edited_layer_makes_its_results_stale(name, target, edit, monkeypatch):
    monkeypatch.setattr(target, edit)
    assert not is_current(name)


def test_an_edited_expert_makes_its_mixture_stale_and_nothing_else(monkeypatch):
    forward = Relation.forward
    monkeypatch.setattr(Relation, "forward", lambda *arguments: 0.9 * forward(*arguments))
    assert not is_current("mme-human")
    assert is_current("mme-shrec11")


class Elsewhere(HMC):
    """HMC in another module, whose head has another name and is built again after other layers."""

    def __init__(self, task, width=60, layers=1, activation="relu", residual=False, scaled=True, stretch=0.0):
        super().__init__(task, width, layers, activation, residual, scaled, stretch)
        del self.head
        self.layers[0] = HMCLayer((6, 10, 7), width, activation)
        self.readout = nn.Linear(3 * width, task.classes)

    def forward(self, batch):
        return self.readout(self.embed(batch))


def test_a_moved_or_renamed_layer_leaves_its_results_current(monkeypatch):
    monkeypatch.setitem(MODELS, "hmc", Elsewhere)
    assert is_current("hmc-shrec11")
