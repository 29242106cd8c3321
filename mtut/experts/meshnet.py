"""MeshNet (Feng et al. 2019): each face has a spatial feature for its position, and a structural one for its shape."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.data import Batch, Data

from mtut import MtutError
from mtut.layers.pooling import BatchNorm
from mtut.layers.sparse import average_of_three
from mtut.mesh import Mesh, perturbed_pose
from mtut.model import Model, Task, to_tensors

SIGMA, KERNEL_VECTORS = 0.2, 4
CORNERS, NORMAL = slice(0, 3), 3  # the rows of a face's `vectors`


def layers(*widths: int) -> nn.Sequential:
    """Linear maps of each row through `widths`, each with batch normalisation and ReLU."""
    groups = ((nn.Linear(a, b, bias=False), BatchNorm(b), nn.ReLU(inplace=True)) for a, b in pairwise(widths))
    return nn.Sequential(*(layer for group in groups for layer in group))


class KernelCorrelation(nn.Module):
    """Compares the normals around a face with learned kernels, each a set of unit vectors."""

    def __init__(self, kernels: int) -> None:
        super().__init__()
        self.polar = nn.Parameter(torch.rand(KERNEL_VECTORS * kernels) * torch.pi)
        self.azimuth = nn.Parameter(torch.rand(KERNEL_VECTORS * kernels) * 2 * torch.pi)

    def forward(self, normal: Tensor, neighbours: Tensor) -> Tensor:
        """(F, kernels) the mean of exp(-|n - m|^2 / 2 sigma^2) over 4 normals n and a kernel's 4 vectors m."""
        ring = self.polar.sin()
        m = torch.stack([ring * self.azimuth.cos(), ring * self.azimuth.sin(), self.polar.cos()])
        # For unit vectors, |n - m|^2 = 2 - 2 n.m. A face's own sum then serves its neighbours too.
        own = ((normal @ m - 1) / SIGMA**2).exp().unflatten(1, (KERNEL_VECTORS, -1)).mean(dim=1)
        return (own + 3 * average_of_three(own, neighbours)) / 4


class MeshConv(nn.Module):
    def __init__(self, spatial: int, structural: int, width: int) -> None:
        super().__init__()
        self.combine, self.pairs = layers(spatial + structural, width), layers(2 * structural, structural)
        self.aggregate = layers(structural, width)

    def forward(self, spatial: Tensor, structural: Tensor, neighbours: Tensor) -> tuple[Tensor, Tensor]:
        # A linear map of (own, neighbour) is a map of each, so it is applied before the three neighbours are listed.
        own, other = (structural @ half.T for half in self.pairs.get_parameter("0.weight").chunk(2, dim=1))
        pairs = other.index_select(0, neighbours.T.flatten()).unflatten(0, (3, -1)) + own
        a, b, c = self.pairs[1](pairs.flatten(0, 1)).chunk(3)
        return self.combine(torch.cat([spatial, structural], dim=1)), self.aggregate(_larger(_larger(a.relu(), b), c))


def _larger(a: Tensor, b: Tensor) -> Tensor:
    """`torch.maximum`, with a gradient that is several times quicker."""
    return a + (b - a).relu_()


class MeshNet(Model):
    """Face descriptors, two mesh convolutions, and the maximum over all faces.

    Args:
        width: The channels of the descriptors. Later layers have 4, 8 and 16 times as many.
        jitter: In training, the deviation of noise on the face centres.
        seen: In training, the share of the faces that the maximum is taken over.
    """

    prepared_by = ()

    def __init__(self, task: Task, width: int = 64, jitter: float = 0.01, seen: float = 0.05, dropout: float = 0.5):
        super().__init__(task)
        if width < 2 or not 0 < seen <= 1:
            raise MtutError("MeshNet needs a width of 2 or more, and `seen` above 0 and at most 1")
        self.jitter, self.seen, w = jitter, seen, width
        self.spatial = layers(3, w, w)
        self.corner_pairs, self.corners = layers(6, w // 2, w // 2), layers(w // 2, w, w)
        self.kernels, self.kernel_norm = KernelCorrelation(w), BatchNorm(w)
        self.structural = layers(2 * w + 3, 2 * w + 3, 2 * w + 3)
        self.first, self.second = MeshConv(w, 2 * w + 3, 4 * w), MeshConv(4 * w, 4 * w, 8 * w)
        self.fuse, self.gather = layers(16 * w, 16 * w), layers(28 * w, 16 * w)
        self.describe = nn.Sequential(nn.Linear(16 * w, 8 * w), nn.ReLU(), nn.Dropout(dropout), nn.Linear(8 * w, 4 * w))
        self.head = nn.Sequential(nn.ReLU(), nn.Dropout(dropout), nn.Linear(4 * w, task.classes))

    def prepare(self, mesh: Mesh) -> Data:
        """In the unit ball, each face's centre (F, 3); its corners from there and its normal (F, 4, 3); and its three
        neighbours (3, F), of which a missing one is the face itself.
        """
        vertices = mesh.vertices - (mesh.vertices.min(axis=0) + mesh.vertices.max(axis=0)) / 2
        corners = vertices[mesh.faces] / np.linalg.norm(vertices, axis=1).max()
        centre, normal = corners.mean(axis=1), mesh.area_vectors / mesh.areas[:, None].clip(1e-12)
        neighbours = np.repeat(np.arange(len(centre)), 3)
        neighbours[mesh.hinges] = mesh.hinges[::-1] // 3
        shape = np.concatenate([corners - centre[:, None], normal[:, None]], axis=1)
        return Data(**to_tensors(pos=centre, vectors=shape, neighbour_index=neighbours.reshape(-1, 3).T))

    def sample(self, data: Data, rng: np.random.Generator) -> Data:
        faces = np.arange(len(data.pos))
        if self.training:
            turn = torch.from_numpy(np.eye(3) if self.task.aligned else perturbed_pose(rng)).float()
            noise = torch.from_numpy(rng.normal(0, self.jitter, data.pos.shape).clip(-0.05, 0.05)).float()
            data.pos, data.vectors = data.pos @ turn + noise, data.vectors @ turn
            faces = rng.choice(faces, max(1, round(self.seen * len(faces))), replace=False)
        data.seen_index, data.seen = torch.from_numpy(faces), (len(faces),)
        return data

    def embed(self, batch: Batch) -> Tensor:
        """(B, 4 width) the head's last hidden layer."""
        corners, normal, neighbours = batch.vectors[:, CORNERS], batch.vectors[:, NORMAL], batch.neighbour_index.T
        pairs = self.corner_pairs(torch.cat([corners, corners.roll(-1, 1)], dim=2).transpose(0, 1).flatten(0, 1))
        corner = self.corners(pairs.unflatten(0, (3, -1)).mean(dim=0))
        kernel = self.kernel_norm(self.kernels(normal, neighbours)).relu()
        structural = self.structural(torch.cat([corner, kernel, normal], dim=1))
        spatial_1, structural = self.first(self.spatial(batch.pos), structural, neighbours)
        spatial_2, structural = self.second(spatial_1, structural, neighbours)
        # The two widest layers read one face at a time, so the faces that the maximum leaves out are dropped first.
        seen = batch.seen_index
        spatial_1, spatial_2, structural = (x.index_select(0, seen) for x in (spatial_1, spatial_2, structural))
        fused = self.fuse(torch.cat([spatial_2, structural], dim=1))
        faces = self.gather(torch.cat([spatial_1, spatial_2, fused], dim=1))
        return self.describe(torch.stack([rows.max(dim=0).values for rows in faces.split([n for (n,) in batch.seen])]))

    def forward(self, batch: Batch) -> Tensor:
        return self.head(self.embed(batch))
