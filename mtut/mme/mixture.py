"""The trained mixture, and its expert chooser."""

import math
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.data import Batch, Data

from mtut.batches import voted_logits
from mtut.mesh import Mesh
from mtut.model import Model, Task

DOUBTFUL_FACES = 0.05  # to segment, the share of a mesh that must be in doubt


class Mixture(Model):
    """A gate and its experts. To predict, the gate reads every mesh, and the chosen expert prepares and runs it.

    Args:
        gate: Any classifier with one class for each expert.
        votes: Each expert's `Recipe.votes`.
        doubt: If the chosen expert's best class leads its second by less than this, the others are asked too, and all
            are averaged. The paper has no such second opinion, and 0 leaves it out.
    """

    segments = True

    def __init__(
        self, task: Task, gate: Model, experts: Sequence[Model], votes: Sequence[int], doubt: float = 0.0
    ) -> None:
        super().__init__(task)
        self.gate, self.members, self.votes, self.doubt = gate, nn.ModuleList(experts), votes, doubt

    @property
    def experts(self) -> list[Model]:
        return cast(list[Model], list(self.members))

    def prepare(self, mesh: Mesh) -> Data:
        """The gate's inputs, and the mesh itself for whichever expert is chosen."""
        data: Any = self.gate.prepare(mesh)
        data.mesh = mesh
        return data

    def sample(self, data: Data, rng: np.random.Generator) -> Data:
        return self.gate.sample(data, rng)

    def weights(self, batch: Batch) -> Tensor:
        """s (B, J), the gate's weight for each expert."""
        return self.gate(batch).softmax(dim=1)

    def forward(self, batch: Batch) -> Tensor:
        """V_chosen as logits: what the expert of the highest weight predicts for each mesh, unless it is in doubt."""
        choices = self.weights(batch).argmax(dim=1).tolist()
        opinions: list[list[Tensor]] = [[] for _ in choices]
        self._ask([[j] for j in choices], batch.mesh, opinions)
        others = [[j for j in range(len(self.experts)) if j != choice] for choice in choices]
        self._ask(
            [rest * self._in_doubt(own) for rest, (own,) in zip(others, opinions, strict=True)], batch.mesh, opinions
        )
        return torch.cat([_log_mean(each) if each[1:] else each[0] for each in opinions])

    def _ask(self, wanted: list[list[int]], meshes: Sequence[Mesh], opinions: list[list[Tensor]]) -> None:
        """Add to each mesh's `opinions` the refined logits of the experts that are `wanted` for it."""
        for j, expert in enumerate(self.experts):
            if asked := [at for at, experts in enumerate(wanted) if j in experts]:
                prepared = [expert.prepare(meshes[at]) for at in asked]
                logits = expert.refine(*voted_logits(expert, prepared, self.votes[j]))
                for at, rows in zip(asked, logits.split(self.rows([meshes[at] for at in asked])), strict=True):
                    opinions[at].append(rows)

    def _in_doubt(self, logits: Tensor) -> bool:
        best, second = logits.softmax(dim=1).topk(2).values.T
        return bool((best - second < self.doubt).float().mean() > DOUBTFUL_FACES)

    def rows(self, meshes: Sequence[Mesh]) -> list[int]:
        """How many rows of logits each mesh has."""
        return [len(mesh.faces) if self.task.segment else 1 for mesh in meshes]


def _log_mean(logits: list[Tensor]) -> Tensor:
    """The logarithm of the mean of their probabilities."""
    return torch.stack(logits).log_softmax(dim=2).logsumexp(dim=0) - math.log(len(logits))
