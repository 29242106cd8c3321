"""The HMC network: cell features, a stack of layers, and a readout from all three ranks."""

from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.data import Batch, Data

from mtut import MtutError
from mtut.hmc.complex import NEIGHBOURHOODS, lift
from mtut.hmc.layer import Cells, HMCLayer
from mtut.mesh import Mesh, normalise, random_rotation
from mtut.mesh.features import AREA, CHANNELS, FACE_ANGLES, FACE_NORMAL, VERTEX_POSITION, cell_features, log_scaled
from mtut.model import Model, Standardise, Task, to_tensor

MAX_FACES = 500_000


class ComplexData(Data):
    """Features `x_0`, `x_1`, `x_2` and neighbour pairs. A batch is one big complex of separate pieces."""

    def __cat_dim__(self, key: str, *args: Any, **kwargs: Any) -> int:
        return 1 if key in NEIGHBOURHOODS or key == "face" else 0

    def __inc__(self, key: str, *args: Any, **kwargs: Any) -> Tensor | int:
        """How far the next mesh's cell numbers shift: rows and columns each by the size of their own rank."""
        if key in NEIGHBOURHOODS:
            return torch.tensor([[len(self[f"x_{rank}"])] for rank in NEIGHBOURHOODS[key]], dtype=torch.int32)
        return super().__inc__(key, *args, **kwargs)


class HMC(Model):
    """The defaults are the network of the TopoModelX tutorial, on scaled features."""

    segments, prepared_by = True, ("scaled",)

    def __init__(
        self,
        task: Task,
        width: int = 60,  # channels on every rank, at both levels
        layers: int = 1,  # how many two-level layers to stack
        activation: str = "relu",  # "relu", "tanh" or "identity"
        residual: bool = False,  # whether each layer after the first adds its result to its input
        scaled: bool = True,  # whether to take logarithms of sizes and ratios, and to standardise every feature
        stretch: float = 0.0,  # the standard deviation of a random scale along each axis, in training
    ) -> None:
        super().__init__(task)
        if min(width, layers) < 1:
            raise MtutError(f"HMC needs a width and a layer count of 1 or more, not {width} and {layers}")
        self.residual, self.scaled, self.stretch = residual, scaled, stretch
        self.standardise = nn.ModuleList(Standardise(d) for d in CHANNELS)
        inputs = [CHANNELS] + [(width, width, width)] * (layers - 1)
        self.layers = nn.ModuleList(HMCLayer(channels, width, activation) for channels in inputs)
        self.head = nn.Linear(width if task.segment else 3 * width, task.classes)
        if task.segment:
            self.around, self.whole = nn.Linear(3 * width, width), nn.Linear(3 * width, width, bias=False)

    def prepare(self, mesh: Mesh) -> Data:
        if len(mesh.faces) > MAX_FACES:
            raise MtutError(f"{len(mesh.faces):,} faces is over HMC's limit of {MAX_FACES:,}: simplify it first")
        cells = lift(mesh)
        indices = cells.pairs | {"face": mesh.faces.T}
        tensors = {name: torch.from_numpy(array.astype(np.int32)) for name, array in indices.items()}
        return ComplexData(**self._features(mesh), **tensors, sizes=cells.sizes, num_nodes=cells.sizes[0])

    def sample(self, data: Data, rng: np.random.Generator) -> Data:
        """In training, rotate an unaligned mesh at random, and stretch it if asked."""
        if self.training and not self.task.aligned:  # a rotation changes only positions and normals
            turn = torch.from_numpy(random_rotation(rng)).float()
            data.x_0 = (data.x_0.reshape(-1, 3) @ turn).view_as(data.x_0)  # each row is two vectors
            area, normal, angles = data.x_2[:, AREA], data.x_2[:, FACE_NORMAL], data.x_2[:, FACE_ANGLES]
            data.x_2 = torch.column_stack([area, normal @ turn, angles])
        if self.training and self.stretch:
            vertices = data.x_0[:, VERTEX_POSITION].numpy() * rng.normal(1, self.stretch, 3).clip(0.5, 1.5)
            data.update(self._features(normalise(Mesh(vertices, data.face.T.numpy()))))
        return data

    def calibrate(self, batch: Batch) -> None:
        if self.scaled:
            for rank, standardise in enumerate(self.standardise):
                cast(Standardise, standardise).fit(batch[f"x_{rank}"])

    def encode(self, batch: Batch, layers: int | None = None) -> Cells:
        """Features on every vertex, edge and face of the batch, after all layers or after the first few."""
        h = tuple(standardise(batch[f"x_{rank}"]) for rank, standardise in enumerate(self.standardise))
        for depth, layer in enumerate(list(self.layers)[:layers]):
            new = layer(h, batch)
            h = tuple(map(torch.add, h, new)) if self.residual and depth > 0 else new
        return h

    def embed(self, batch: Batch) -> Tensor:
        """(B, 3 * width) each mesh's mean vertex, mean edge and mean face, side by side."""
        return _means(self.encode(batch), batch)

    def forward(self, batch: Batch) -> Tensor:
        """To classify, one linear map of the three means, which is the sum of a linear map for each rank.

        To segment, each face reads the mean of its corners, the mean of its sides, itself, and those three means.
        """
        if not self.task.segment:
            return self.head(self.embed(batch))
        h_0, h_1, h_2 = self.encode(batch)
        corners = h_0.index_select(0, batch.face.flatten()).unflatten(0, (3, -1)).mean(dim=0)
        sides = h_1.index_select(0, batch.incidence_2[0]).unflatten(0, (-1, 3)).mean(dim=1)
        of_mesh = self.whole(_means((h_0, h_1, h_2), batch))
        whole = torch.cat([row.expand(sizes[2], -1) for row, sizes in zip(of_mesh, batch.sizes, strict=True)])
        return self.head((self.around(torch.cat([corners, sides, h_2], dim=1)) + whole).relu())

    def _features(self, mesh: Mesh) -> dict[str, Tensor]:
        features = log_scaled(cell_features(mesh)) if self.scaled else cell_features(mesh)
        return {f"x_{r}": to_tensor(x) for r, x in enumerate(features)}


def _means(h: Cells, batch: Batch) -> Tensor:
    """(B, 3 * width) for each mesh, the mean features of its vertices, its edges and its faces."""
    means = []
    for rank, features in enumerate(h):
        by_mesh = features.split([sizes[rank] for sizes in batch.sizes])
        means.append(torch.stack([cells.mean(dim=0) for cells in by_mesh]))
    return torch.cat(means, dim=1)
