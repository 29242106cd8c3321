"""The two simple gates of Table 5. The paper does not say what they read; ours read a voxel grid of surface area."""

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.data import Batch, Data

from mtut.mesh import Mesh
from mtut.model import Model, Task, mlp

CELLS = 12  # along each axis


class DenseGate(Model):
    """Two dense layers."""

    def __init__(self, task: Task, width: int = 64) -> None:
        super().__init__(task)
        self.layers = nn.Sequential(nn.Flatten(), mlp(CELLS**3, width, task.classes))

    def prepare(self, mesh: Mesh) -> Data:
        reach = np.abs(mesh.vertices).max()
        grid = np.histogramdd(mesh.centres, CELLS, [(-reach, reach)] * 3, weights=mesh.areas)[0]
        return Data(x=torch.from_numpy(np.sqrt(CELLS**2 * grid)).float()[None, None])

    def forward(self, batch: Batch) -> Tensor:
        return self.layers(batch.x)


class ConvolutionGate(DenseGate):
    """A 3D convolution, then two dense layers."""

    def __init__(self, task: Task, width: int = 64, channels: int = 8) -> None:
        super().__init__(task)
        dense = mlp(channels * (CELLS // 2) ** 3, width, task.classes)
        self.layers = nn.Sequential(nn.Conv3d(1, channels, 4, stride=2, padding=1), nn.ReLU(), nn.Flatten(), dense)
