"""Size and handedness as extra inputs to any network, for labels that depend on them."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.data import Batch, Data

from mtut.mesh import Mesh, handedness, normalise
from mtut.model import Model, Standardise, mlp, to_tensor


class WithSideInputs(Model):
    """The `network` as it is, with two small MLPs that adjust its logits if the task has `keep_size` or `handed`.

    One reads the logarithm of the size. The other reads `mtut.mesh.handedness`, and gives each label the probability
    that it is on the correct side, which multiplies the network's probability.
    """

    def __init__(self, network: Model, width: int = 64) -> None:
        super().__init__(network.task)
        signed = len(handedness.PAIRS if self.task.segment else handedness.TRIPLES)
        self.network, self.size_norm, self.side_norm = network, Standardise(1), Standardise(signed)
        self.size, self.side = mlp(1, width, self.task.classes), mlp(signed, width, self.task.classes)

    def prepare(self, mesh: Mesh) -> Data:
        data: Any = self.network.prepare(normalise(mesh))
        if self.task.keep_size:
            data.log_size = torch.full((len(mesh.faces) if self.task.segment else 1, 1), np.log(mesh.areas.sum()) / 2)
        if self.task.handed:
            mesh = normalise(mesh)
            vectors = handedness.directions(mesh)
            signed = handedness.of_points(vectors, np.eye(3)) if self.task.segment else handedness.of_mesh(vectors)
            data.signed = to_tensor(1e3 * np.atleast_2d(signed))  # or `Standardise` would take them for noise
            data.face_centres = to_tensor(mesh.centres) if self.task.segment else None
        return data

    def preparation(self) -> dict[str, Any] | None:
        settings = self.network.preparation()
        return None if settings is None else settings | {"network": type(self.network).__name__}

    def sample(self, data: Data, rng: np.random.Generator) -> Data:
        if "face_centres" in data:  # the 91 features of a face are linear in its centre, so they need no cache
            data.signed = data.pop("face_centres") @ data.signed
        return self.network.sample(data, rng)

    def calibrate(self, batch: Batch) -> None:
        self.network.calibrate(batch)

    def calibrate_side_inputs(self, batch: Batch) -> None:
        """Set the statistics that have not come with pretrained weights."""
        if self.task.keep_size and not self.size_norm.mean.any():
            self.size_norm.fit(batch.log_size)
        if self.task.handed and (self.side_norm.std == 1).all():
            self.side_norm.fit(torch.cat([batch.signed, -batch.signed]))

    def forward(self, batch: Batch) -> Tensor:
        total = logits = self.network(batch)
        if self.task.keep_size:
            total = total + self.size(self.size_norm(batch.log_size))
        if self.task.handed:
            signed = self.side_norm(batch.signed)
            total = total + nn.functional.logsigmoid(self.side(signed) - self.side(-signed))  # a mirror negates this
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
