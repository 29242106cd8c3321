"""The trained mixture, and its expert chooser."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.data import Batch, Data

from mtut.batches import voted_logits
from mtut.mesh import Mesh
from mtut.model import Model, Task


class Mixture(Model):
    """A gate and its experts. To predict, the gate reads every mesh, and only the chosen expert prepares and runs it.

    Args:
        gate: Any classifier with one class for each expert.
        votes: Each expert's `Recipe.votes`.
    """

    segments = True

    def __init__(self, task: Task, gate: Model, experts: Sequence[Model], votes: Sequence[int]) -> None:
        super().__init__(task)
        self.gate, self.members, self.votes = gate, nn.ModuleList(experts), votes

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
        """V_chosen as logits: for each mesh, just what the expert of the highest weight predicts, refined."""
        choices = self.weights(batch).argmax(dim=1).tolist()
        each: dict[int, Tensor] = {}
        for j in set(choices):
            expert, meshes = self.experts[j], {at: batch.mesh[at] for at, choice in enumerate(choices) if choice == j}
            prepared = [expert.prepare(mesh) for mesh in meshes.values()]
            logits = expert.refine(*voted_logits(expert, prepared, self.votes[j]))
            each |= dict(zip(meshes, logits.split(self.rows(list(meshes.values()))), strict=True))
        return torch.cat([each[at] for at in range(len(choices))])

    def rows(self, meshes: Sequence[Mesh]) -> list[int]:
        """How many rows of logits each mesh has."""
        return [len(mesh.faces) if self.task.segment else 1 for mesh in meshes]
