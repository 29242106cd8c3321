"""Small pieces that several experts use."""

import functools

import numpy as np
import torch
from torch import Tensor, nn

from mtut.mesh import Mesh
from mtut.mesh.descriptors import spectrum, surroundings, vertex_areas, vertex_normals

TIE = 1e-5  # scores that differ by less than this share are equal but for rounding


def tensors(**arrays: np.ndarray) -> dict[str, Tensor]:
    """Arrays as float32 and int64 tensors."""
    kinds = {name: np.float32 if array.dtype.kind == "f" else np.int64 for name, array in arrays.items()}
    return {name: torch.from_numpy(array.astype(kinds[name], order="C")) for name, array in arrays.items()}


def context_features(mesh: Mesh, placed: bool) -> np.ndarray:
    """(V, 32) what lies around each vertex: wave kernel signatures and a spin image. `placed` adds position and
    normal in front, for 38.

    The 32 are standardised over the mesh, which takes out much of what differs between sources of meshes.
    """
    place = [mesh.vertices, vertex_normals(mesh)] if placed else []
    return np.concatenate([*place, _standardised(mesh)], axis=1)


@functools.lru_cache(maxsize=8)  # the experts of a mixture ask about the same meshes in turn
def _standardised(mesh: Mesh) -> np.ndarray:
    around = surroundings(mesh, *spectrum(mesh), 0.12)
    areas = vertex_areas(mesh)
    around -= np.average(around, axis=0, weights=areas)
    return around / np.sqrt(np.average(around**2, axis=0, weights=areas) + 1e-4)


def context_channels(placed: bool) -> int:
    return 38 if placed else 32


def rising_order(scores: Tensor, mesh: np.ndarray) -> np.ndarray:
    """Row numbers, mesh by mesh, from the lowest positive score up.

    Near ties go by row number. Else rounding would decide how a symmetric shape is pooled.
    """
    keys = 1000.0 * mesh + np.log(np.nan_to_num(scores.numpy(force=True)).astype(np.float64) + 1e-30)
    order = keys.argsort()
    tier = np.cumsum(np.diff(keys[order], prepend=-np.inf) > TIE)
    return np.sort(tier * len(order) + order) % max(1, len(order))


class BatchNorm(nn.BatchNorm1d):
    """Batch normalisation over rows, which uses its running statistics if pooling has left a single row."""

    def forward(self, x: Tensor) -> Tensor:
        training = self.training and len(x) > 1
        return nn.functional.batch_norm(x, self.running_mean, self.running_var, self.weight, self.bias, training)
