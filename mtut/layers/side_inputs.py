"""Size and handedness as extra inputs to any network, for labels that depend on them."""

from typing import Any

import numpy as np
from torch import Tensor, nn
from torch_geometric.data import Batch, Data

from mtut.mesh import Mesh, handedness, normalise
from mtut.model import Model, Standardise, mlp, to_tensor


class WithSideInputs(Model):
    """The `network` as it is, with a small MLP on the logarithm of the size and on `mtut.mesh.handedness` added to
    its logits. The task's `keep_size` and `handed` say which of the two it reads.
    """

    def __init__(self, network: Model, width: int = 64) -> None:
        super().__init__(network.task)
        per_row = len(handedness.PAIRS if self.task.segment else handedness.TRIPLES)
        channels = (1 if self.task.keep_size else 0) + (per_row if self.task.handed else 0)
        self.network, self.standardise, self.mlp = (
            network,
            Standardise(channels),
            mlp(channels, width, self.task.classes),
        )
        nn.init.zeros_(self.mlp.get_parameter("2.weight"))  # so that fine-tuning starts from the network's own logits

    def prepare(self, mesh: Mesh) -> Data:
        log_size, mesh = np.log(mesh.areas.sum()) / 2, normalise(mesh)
        columns = []
        if self.task.keep_size:
            columns.append(np.full((len(mesh.faces) if self.task.segment else 1, 1), log_size))
        if self.task.handed:
            vectors = handedness.directions(mesh)
            signed = handedness.of_points(vectors, mesh.centres) if self.task.segment else handedness.of_mesh(vectors)
            columns.append(np.atleast_2d(signed))
        data: Any = self.network.prepare(mesh)
        data.side_inputs = to_tensor(np.hstack(columns))
        return data

    def preparation(self) -> dict[str, Any] | None:
        settings = self.network.preparation()
        return None if settings is None else settings | {"network": type(self.network).__name__}

    def sample(self, data: Data, rng: np.random.Generator) -> Data:
        return self.network.sample(data, rng)

    def calibrate(self, batch: Batch) -> None:
        self.network.calibrate(batch)

    def forward(self, batch: Batch) -> Tensor:
        logits = self.network(batch)
        total = logits + self.mlp(self.standardise(batch.side_inputs))
        # Keep the network's own normalisation, on which a loss such as MeshWalker's relies.
        return total.log_softmax(dim=1) + logits.logsumexp(dim=1, keepdim=True)

    def embed(self, batch: Batch) -> Tensor:
        return self.network.embed(batch)

    def loss(self, logits: Tensor, batch: Batch, smoothing: float) -> Tensor:
        return self.network.loss(logits, batch, smoothing)

    def refine(self, logits: Tensor, batch: Batch) -> Tensor:
        return self.network.refine(logits, batch)


def bare_network(model: Model) -> Model:
    return model.network if isinstance(model, WithSideInputs) else model
