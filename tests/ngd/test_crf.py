import itertools

import numpy as np
import pytest
import torch

from mtut.mesh import Mesh, shapes
from mtut.model import Task
from mtut.ngd import NGDTransformer, crf
from mtut.training import collate, prepare


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("classes", [2, 3])
def test_the_crf_against_brute_force(classes, seed):
    rng = np.random.default_rng(seed)
    problem = (rng.random((7, classes)), np.array([(a, b) for a in range(7) for b in range(a)]).T, rng.random(21) ** 6)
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
