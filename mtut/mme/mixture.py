"""The trained mixture, and its expert chooser."""

import math
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.data import Batch, Data

from mtut.batches import voted_logits
from mtut.mesh import Mesh, normalise
from mtut.model import Model, Task

DOUBTFUL_FACES = 0.05  # to segment, the share of a mesh that must be in doubt


class Mixture(Model):
    """A gate and its experts. To predict, the gate reads every mesh, and the chosen expert prepares and runs it.

    The `gate` is any classifier with one class for each expert, and `votes` has each expert's `Recipe.votes`.
    If the chosen expert's best class leads its second by less than `doubt`, the others are asked too, and all are
    averaged. The paper has no such second opinion, and 0 leaves it out.
    """

    segments = True

    def __init__(
        self, task: Task, gate: Model, experts: Sequence[Model], votes: Sequence[int], doubt: float = 0.0
    ) -> None:
        super().__init__(task)
        self.gate, self.votes, self.doubt = gate, votes, doubt
        self.fallback: int | None = None
        self.members = nn.ModuleList(experts)  # the experts; renaming this would break saved weights

    @property
    def experts(self) -> list[Model]:
        return cast(list[Model], list(self.members))

    def prepare(self, mesh: Mesh) -> Data:
        """The gate's inputs, and the mesh itself for whichever expert is chosen."""
        data: Any = self.gate.prepare(normalise(mesh) if self.task.keep_size else mesh)
        data.mesh = mesh
        return data

    def sample(self, data: Data, rng: np.random.Generator) -> Data:
        return self.gate.sample(data, rng)

    def weights(self, batch: Batch) -> Tensor:
        """s (B, J), the gate's weight for each expert."""
        s = self.gate(batch).softmax(dim=1)
        return s if self.fallback is None else torch.eye(s.shape[1]).to(s)[self.fallback].expand_as(s)

    def fall_back_on(self, expert: int | None) -> None:
        """Let this expert answer alone, whatever the gate says. None changes nothing."""
        if expert is not None:
            self.fallback, self.doubt = expert, 0.0

    def forward(self, batch: Batch) -> Tensor:
        """V_chosen as logits: what the expert of the highest weight predicts for each mesh, unless it is in doubt."""
        choices = self.weights(batch).argmax(dim=1).tolist()
        answers: list[list[Tensor]] = [[] for _ in choices]  # for each mesh, the logits of each expert that was run

        def run_expert(j: int, indices: list[int]) -> None:
            meshes = [batch.mesh[i] for i in indices]
            for i, logits in zip(indices, self._expert_logits(j, meshes), strict=True):
                answers[i].append(logits)

        for j in range(len(self.experts)):
            run_expert(j, [i for i, choice in enumerate(choices) if choice == j])
        in_doubt = [i for i in range(len(choices)) if self._in_doubt(answers[i][0])]
        for j in range(len(self.experts)):
            run_expert(j, [i for i in in_doubt if choices[i] != j])
        return torch.cat([_log_mean(logits) if len(logits) > 1 else logits[0] for logits in answers])

    def _expert_logits(self, j: int, meshes: Sequence[Mesh]) -> Sequence[Tensor]:
        """Expert j's refined logits for each of the meshes."""
        if not meshes:
            return []
        expert = self.experts[j]
        logits, batch = voted_logits(expert, [expert.prepare(mesh) for mesh in meshes], self.votes[j])
        return expert.refine(logits, batch).split(self.rows(meshes))

    def _in_doubt(self, logits: Tensor) -> bool:
        best, second = logits.softmax(dim=1).topk(2).values.T
        return bool((best - second < self.doubt).float().mean() > DOUBTFUL_FACES)

    def rows(self, meshes: Sequence[Mesh]) -> list[int]:
        """How many rows of logits each mesh has."""
        return [len(mesh.faces) if self.task.segment else 1 for mesh in meshes]


def _log_mean(logits: list[Tensor]) -> Tensor:
    """The logarithm of the mean of their probabilities."""
    return torch.stack(logits).log_softmax(dim=2).logsumexp(dim=0) - math.log(len(logits))
