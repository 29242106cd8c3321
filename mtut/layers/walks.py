"""What a walk model reads: walks on a prepared mesh, and the numbers that describe each step."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.data import Batch, Data

from mtut import check_choice
from mtut.mesh import NEXT, PREVIOUS, Mesh, random_rotation, sum_rows
from mtut.mesh.features import dihedral_angles
from mtut.mesh.walks import neighbour_lists, random_walks
from mtut.model import Standardise, to_tensors

KINDS = ("differences", "positions", "invariant")


class WalkData(Data):
    """Once sampled, `walk_index` (steps, walks) lists vertices."""

    def __inc__(self, key: str, *args: Any, **kwargs: Any) -> int:
        return self.num_nodes if key in ("edge_index", "walk_index", "face") else 0


def prepare_for_walks(mesh: Mesh) -> WalkData:
    """Positions around the mean vertex; normals and two curvatures; edges both ways, with their dihedral angles."""
    count, (starts, neighbours) = len(mesh.vertices), neighbour_lists(mesh)
    here = np.repeat(np.arange(count), np.diff(starts))
    keys = np.minimum(here, neighbours) * count + np.maximum(here, neighbours)
    dihedral = dihedral_angles(mesh)[(mesh.edges @ [count, 1]).searchsorted(keys)]
    length = np.linalg.norm(mesh.vertices[here] - mesh.vertices[neighbours], axis=1)
    bend = np.bincount(here, dihedral * length, count) / np.bincount(here, length, count).clip(1e-30)

    corners, around = mesh.vertices[mesh.faces], mesh.faces.ravel()
    dots = ((corners[:, NEXT] - corners) * (corners[:, PREVIOUS] - corners)).sum(2)
    angle = np.arctan2(2 * mesh.areas[:, None], dots)
    defect = 2 * np.pi - np.bincount(around, angle.ravel(), count)
    face_normal = mesh.area_vectors / mesh.areas[:, None].clip(1e-30)
    normal = sum_rows((angle[..., None] * face_normal[:, None]).reshape(-1, 3), around, count)
    normal /= np.linalg.norm(normal, axis=1, keepdims=True).clip(1e-6)
    pos, curvature = mesh.vertices - mesh.vertices.mean(axis=0), np.stack([defect, bend], axis=1)
    geometry = to_tensors(pos=pos, normal=normal, curvature=curvature, dihedral=dihedral)
    return WalkData(**geometry, **to_tensors(edge_index=np.stack([here, neighbours]), starts=starts, face=mesh.faces.T))


def sample_walks(data: Data, count: int, length: int, rng: np.random.Generator) -> Data:
    """Draw `count` walks of `length` steps."""
    walks = random_walks(data.pop("starts").numpy(), data.edge_index[1].numpy(), count, length + 1, rng)
    data.walk_index = torch.from_numpy(walks.T)
    return data


class StepFeatures(nn.Module):
    """The features of each step. `kind` is one of:

    - "differences": the step as a vector, MeshWalker's input.
    - "positions": where it ends, AttWalk's and the gate's.
    - "invariant": 15 numbers that no rotation changes, which is our addition. On aligned data, position and normal
      come too.
    """

    def __init__(self, kind: str, aligned: bool) -> None:
        super().__init__()
        check_choice("features", kind, KINDS)
        self.kind, self.aligned = kind, aligned
        self.channels = 15 + 6 * aligned if kind == "invariant" else 3
        self.standardise = Standardise(self.channels)

    def augment(self, data: Data, rng: np.random.Generator) -> Data:
        """In training, rotate an unaligned mesh at random, unless the features are invariant."""
        if self.training and not self.aligned and self.kind != "invariant":
            data.pos = data.pos @ torch.from_numpy(random_rotation(rng)).float()
        return data

    def calibrate(self, batch: Batch) -> None:
        self.standardise.fit(self.raw(batch, batch.walk_index).flatten(0, 1))

    def forward(self, batch: Batch, walks: Tensor) -> Tensor:
        """(L, W, channels) for `walks` (L + 1, W)."""
        return self.standardise(self.raw(batch, walks))

    def raw(self, batch: Batch, walks: Tensor) -> Tensor:
        """The features before they are standardised."""
        pos = batch.pos.T[:, walks]  # (3, L + 1, W): with x, y, z first, products run along long rows
        step = pos.diff(dim=1)
        if self.kind != "invariant":
            return (step if self.kind == "differences" else pos[:, 1:]).permute(1, 2, 0)
        normal, pos = batch.normal.T[:, walks], pos[:, 1:]
        n_from, n_to = normal[:, :-1], normal[:, 1:]
        length, radius = _dot(step, step).sqrt(), _dot(pos, pos).sqrt()
        ahead, outward = step / (length + 1e-9), pos / (radius + 1e-9)
        before = torch.cat([torch.zeros_like(ahead[:, :1]), ahead[:, :-1]], dim=1)
        left = n_from.roll(-1, 0) * ahead.roll(1, 0) - n_from.roll(1, 0) * ahead.roll(-1, 0)  # the cross product

        count = len(batch.pos)
        known, wanted = batch.edge_index[0] * count + batch.edge_index[1], walks[:-1] * count + walks[1:]
        edge = torch.searchsorted(known, wanted.contiguous()).clamp_max(len(known) - 1)
        on_edge = known[edge] == wanted  # else the walk jumped
        features = [(length + 1e-3).log(), batch.dihedral[edge] * on_edge, on_edge.float()]
        features += [_dot(ahead, n_from), _dot(ahead, n_to), _dot(n_from, n_to), _dot(left, n_to)]  # bend and twist
        features += [_dot(ahead, before), _dot(left, before)]  # the turn
        features += [radius, _dot(outward, ahead), _dot(outward, left), _dot(outward, n_to)]  # seen from the middle
        features += [*batch.curvature.T[:, walks[1:]]]
        if self.aligned:
            features += [*pos, *n_to]
        return torch.stack(features, dim=2)


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum(dim=0)
