"""MeshCNN (Hanocka et al. 2019): convolution on edges, and pooling by collapsing the edges that matter least."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.data import Batch, Data

from mtut import MtutError
from mtut.experts.meshcnn.augment import flip_and_slide
from mtut.experts.meshcnn.collapse import Surface, collapse, edge_neighbours, surface_of, touches_boundary
from mtut.experts.meshcnn.convolution import patches
from mtut.layers.pooling import argsort_per_mesh
from mtut.layers.sparse import average, average_of_three
from mtut.mesh import Mesh
from mtut.mesh.descriptors import context_channels, context_features
from mtut.mesh.features import DIHEDRAL, HEIGHT_RATIOS, OPPOSITE_ANGLES, cell_features, log_scaled
from mtut.model import Linear, Model, Standardise, Task, mlp, padded, to_tensor, to_tensors


class EdgeData(Data):
    def __inc__(self, key: str, *args: Any, **kwargs: Any) -> int:
        return {"faces": self.faces.numel(), "face_edges": len(self.x)}.get(key, 0)


class Level(NamedTuple):
    """A batch at one resolution. Pair p says that edge `new[p]` stands for edge `old[p]` of the level before."""

    surface: Surface
    neighbours: Tensor  # (E, 4)
    sizes: list[int]  # edges in each mesh
    new: Tensor
    old: Tensor


class EdgeConv(Linear):
    def __init__(self, channels: int, width: int) -> None:
        super().__init__(5 * channels, width, bias=False)

    def forward(self, x: Tensor, level: Level) -> Tensor:  # type: ignore[override]
        return super().forward(patches(padded(x), padded(level.neighbours)))[: len(x)]  # cheaper than padding later


class MeshNorm(nn.GroupNorm):
    """Group normalisation over each mesh's own edges. With a group for each channel, instance normalisation."""

    def forward(self, x: Tensor, level: Level) -> Tensor:  # type: ignore[override]
        images = (edges[None, None].permute(0, 3, 1, 2) for edges in x.split(level.sizes))  # (1, d, 1, E), no copy
        return torch.cat([nn.GroupNorm.forward(self, image).permute(0, 2, 3, 1).flatten(0, 2) for image in images])


class ClassifierStage(nn.Module):
    def __init__(self, channels: int, width: int, batch_norm: bool) -> None:
        super().__init__()
        self.first, self.second = EdgeConv(channels, width), EdgeConv(width, width)
        self.between = nn.BatchNorm1d(width)
        self.norm = nn.BatchNorm1d(width) if batch_norm else MeshNorm(math.gcd(16, width), width)

    def forward(self, x: Tensor, level: Level) -> Tensor:
        u = self.first(x, level)
        y = (u + self.second(self.between(u.relu()), level)).relu_()
        return (self.norm(y, level) if isinstance(self.norm, MeshNorm) else self.norm(y)).relu_()


class SegmenterStage(nn.Module):
    """A convolution, then `units` residual ones."""

    def __init__(self, channels: int, width: int, units: int) -> None:
        super().__init__()
        self.first, self.norm = EdgeConv(channels, width), MeshNorm(width, width, affine=False)
        self.units = nn.ModuleList(EdgeConv(width, width) for _ in range(units))

    def forward(self, x: Tensor, level: Level) -> Tensor:
        x = self.norm(self.first(x, level), level).relu_()
        for unit in self.units:
            x = (x + self.norm(unit(x, level), level)).relu_()
        return x


class MeshCNN(Model):
    """Stages of edge convolution with pooling after each; to segment, a U-Net that unpools again."""

    segments, prepared_by = True, ("signed", "context", "flips", "fade")

    def __init__(
        self,
        task: Task,
        widths: Sequence[int] = (64, 128, 256, 256),  # the channels of each stage
        # The share of the mesh's edges that is left after each stage. A segmenter's last stage is not pooled.
        keep: Sequence[float] = (0.8, 0.6, 0.4, 0.24),
        units: int = 3,  # residual convolutions in a segmenter's stage
        # Whether a classifier's stage ends in batch normalisation. The paper normalises over each mesh, which hides how
        # much of a feature the mesh has, and makes learning slow.
        batch_norm: bool = False,
        # Whether the dihedral angle tells convex from concave, and the ratios are taken as logarithms.
        signed: bool = False,
        context: bool = False,  # whether an edge also reads `context_features` at its ends, which the paper's does not
        flips: float = 0.0,  # in training a classifier, the share of flat edges to flip: see `flip_and_slide`
        # The features of an edge fade to their mean if one of its faces is thinner than this share of the median.
        # Angles and ratios ignore size, so otherwise a tiny spike or a sliver outweighs the shape that it is on. So
        # would the edges around holes, which cannot collapse. With `fade`, pooling and the mean discount those.
        fade: float = 0.0,
    ) -> None:
        super().__init__(task)
        pooled_stages = len(widths) - 1 if task.segment else len(widths)
        if min(widths, default=0) < 1 or len(keep) < pooled_stages:
            raise MtutError("MeshCNN needs positive `widths`, and a share to `keep` for each pooled stage")
        self.keep, self.signed, self.context = keep[:pooled_stages], signed, context
        if flips and task.segment:
            raise MtutError("flips would move the borders between parts, so only a classifier takes them")
        self.flips, self.fade = flips, fade
        channels = 5 + (context_channels(task.aligned) if context else 0)
        self.standardise = Standardise(channels)
        if task.segment:
            self.down = nn.ModuleList(SegmenterStage(a, b, units) for a, b in pairwise([channels, *widths]))
            self.narrow = nn.ModuleList(EdgeConv(a, b) for a, b in pairwise(widths[::-1]))
            self.up = nn.ModuleList(SegmenterStage(2 * width, width, units) for width in widths[-2::-1])
            self.head = mlp(widths[0], task.classes)
        else:
            self.down = nn.ModuleList(ClassifierStage(a, b, batch_norm) for a, b in pairwise([channels, *widths]))
            self.head = mlp(widths[-1], 100, task.classes)

    def prepare(self, mesh: Mesh) -> Data:
        """(E, 5): the dihedral angle, the two opposite angles, and the two ratios of height to length."""
        features = cell_features(mesh)
        _, on_edges, _ = log_scaled(features) if self.signed else features
        dihedral = on_edges[:, DIHEDRAL] if self.signed else np.pi - np.abs(on_edges[:, DIHEDRAL])
        x = np.column_stack([dihedral, on_edges[:, OPPOSITE_ANGLES], on_edges[:, HEIGHT_RATIOS]])
        if self.context:
            x = np.concatenate([x, context_features(mesh, self.task.aligned)[mesh.edges].mean(axis=1)], axis=1)
        extra = {"points": mesh.vertices, "triangles": mesh.faces} if self.flips else {}
        if self.fade:
            heights = mesh.areas / mesh.edge_lengths[mesh.face_edges].max(axis=1).clip(1e-30)
            of_faces = (heights / (self.fade * np.median(heights) + 1e-30)) ** 2
            extra["strength"] = np.ones(len(x))
            np.minimum.at(extra["strength"], mesh.face_edges.ravel(), np.repeat(of_faces, 3))
        return EdgeData(**to_tensors(x=x, faces=surface_of(mesh).faces, face_edges=mesh.face_edges, **extra))

    def sample(self, data: Data, rng: np.random.Generator) -> Data:
        if self.training and self.flips:
            mesh = Mesh(data.points.numpy(), data.triangles.numpy())
            data.update(self.prepare(flip_and_slide(mesh, self.flips, rng)))
        return data

    def calibrate(self, batch: Batch) -> None:
        self.standardise.fit(batch.x)

    def encode(self, batch: Batch) -> tuple[Tensor, list[Tensor], list[Level]]:
        """The last features; each stage's features just before pooling; and the levels, finest first."""
        x, skips = self.standardise(batch.x), []
        if self.fade:
            x = x * batch.strength[:, None]
        surface = Surface(*(batch[key].numpy(force=True) for key in ("faces", "face_edges", "batch")))
        no_pairs = np.arange(0)  # the finest level has no level before it
        levels = [_level(surface, no_pairs, no_pairs, x.device)]
        for depth, stage in enumerate(self.down):
            x = stage(x, levels[-1])
            skips.append(x)
            if depth < len(self.keep):
                fixed = np.bincount(levels[-1].surface.mesh, touches_boundary(levels[-1].surface)) if self.fade else 0
                targets = np.rint(np.subtract(levels[0].sizes, fixed) * self.keep[depth] + fixed).astype(int)
                x, level = pool(x, levels[-1], targets)
                levels.append(level)
        return x, skips, levels

    def embed(self, batch: Batch) -> Tensor:
        """(B, d) the mean over each mesh's last edges."""
        x, _, levels = self.encode(batch)
        mesh = levels[-1].surface.mesh
        weights = np.where(touches_boundary(levels[-1].surface) & bool(self.fade), 0.01, 1)
        weights = weights * (np.bincount(mesh) / np.bincount(mesh, weights))[mesh]  # with a mean of 1 on each mesh
        return average(x * to_tensor(weights[:, None]).to(x), to_tensor(mesh).to(x.device), batch.num_graphs)

    def forward(self, batch: Batch) -> Tensor:
        if not self.task.segment:
            return self.head(self.embed(batch))
        x, skips, levels = self.encode(batch)
        for narrow, stage, skip, (coarse, fine) in zip(
            self.narrow, self.up, skips[-2::-1], pairwise(levels[::-1]), strict=True
        ):
            unpooled = average(narrow(x, coarse), coarse.old, len(skip), coarse.new)
            x = stage(torch.cat([unpooled, skip], dim=1), fine)
        return average_of_three(self.head(x), batch.face_edges)  # the paper labels edges, but our labels are on faces


def pool(x: Tensor, level: Level, targets: np.ndarray) -> tuple[Tensor, Level]:
    """Collapse the edges of least norm first. A survivor takes the mean of its group."""
    order = argsort_per_mesh(torch.linalg.vector_norm(x.detach(), dim=1), level.surface.mesh)
    level = _level(*collapse(level.surface, order, targets), x.device)
    return average(x, level.new, len(level.neighbours), level.old), level


def _level(surface: Surface, new: np.ndarray, old: np.ndarray, device: torch.device) -> Level:
    neighbours, *groups = (torch.from_numpy(array).to(device) for array in (edge_neighbours(surface), new, old))
    return Level(surface, neighbours, np.bincount(surface.mesh).tolist(), *groups)
