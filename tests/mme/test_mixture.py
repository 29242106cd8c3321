import pytest
import torch
from torch_geometric.data import Data

from mtut.mme import Mixture
from mtut.model import Model, Task
from mtut.training import collate, prepare


@pytest.mark.parametrize(("first", "expected"), [([0.9, 0.1], [0.9, 0.1]), ([0.6, 0.4], [0.4, 0.6])])
def test_the_others_are_asked_only_when_the_chosen_expert_is_in_doubt(toy, first, expected):
    class Fixed(Model):
        def __init__(self, probabilities):
            super().__init__(Task(2))
            self.logits, self.asked = torch.nn.Parameter(torch.tensor(probabilities).log()), 0

        def prepare(self, mesh):
            self.asked += 1
            return Data(num_nodes=1)

        def forward(self, batch):
            return self.logits.expand(batch.num_graphs, -1)

    mixture = Mixture(Task(2), Fixed([0.7, 0.3]), [Fixed(first), Fixed([0.2, 0.8])], [0, 0], doubt=0.7).eval()
    result = mixture(collate(mixture, prepare(mixture, [toy.test[0].mesh])))
    assert result.softmax(dim=1)[0].tolist() == pytest.approx(expected)
    assert mixture.experts[1].asked == (first != expected)
