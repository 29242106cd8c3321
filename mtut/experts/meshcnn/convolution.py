"""What MeshCNN's convolution reads around an edge: (e, a + c, b + d, |a - c|, |b - d|)."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from mtut.layers.compiled import arrays, compiled


def patches_plain(x: Tensor, neighbours: Tensor) -> Tensor:
    """(E, 5 d) from `x` (E, d) and `neighbours` (E, 4). Swapping an edge's two faces changes nothing."""
    a, b, c, d = torch.cat([x, torch.zeros_like(x[:1])])[neighbours.T]  # neighbour E, a missing one, is zero
    return torch.cat([x, a + c, b + d, (a - c).abs(), (b - d).abs()], dim=1)


def patches(x: Tensor, neighbours: Tensor) -> Tensor:
    """`patches_plain`, which on the CPU runs as one compiled pass each way."""
    return (_Patches.apply if x.is_cpu else patches_plain)(x, neighbours)


class _Patches(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, neighbours: Tensor) -> Tensor:
        if neighbours.shape != (len(x), 4):
            raise ValueError("each edge needs four neighbours")
        ctx.save_for_backward(x, neighbours)
        result = x.new_empty(len(x), 5 * x.shape[1])
        _forward(*arrays(x, neighbours, result.view(len(x), 5, -1)))
        return result

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return torch.from_numpy(_backward(*arrays(*ctx.saved_tensors, grad.unflatten(1, (5, -1))))), None


@compiled
def _forward(x: np.ndarray, neighbours: np.ndarray, result: np.ndarray) -> None:
    zero = np.zeros(x.shape[1], x.dtype)
    for e in range(len(x)):
        for k in range(x.shape[1]):
            result[e, 0, k] = x[e, k]
        for pair in range(2):  # (a, c), then (b, d)
            i, j = neighbours[e, pair], neighbours[e, pair + 2]
            first, second = x[i] if i < len(x) else zero, x[j] if j < len(x) else zero
            total, gap = result[e, 1 + pair], result[e, 3 + pair]
            for k in range(x.shape[1]):
                total[k], gap[k] = first[k] + second[k], abs(first[k] - second[k])


@compiled
def _backward(x: np.ndarray, neighbours: np.ndarray, grad: np.ndarray) -> np.ndarray:
    edges, width = x.shape
    zero, d_x = np.zeros(width, x.dtype), np.zeros((edges + 1, width), x.dtype)
    nothing = x.dtype.type(0)
    for e in range(edges):
        for k in range(width):
            d_x[e, k] += grad[e, 0, k]
        for pair in range(2):
            i, j = min(np.int64(neighbours[e, pair]), edges), min(np.int64(neighbours[e, pair + 2]), edges)
            first, second = x[i] if i < edges else zero, x[j] if j < edges else zero
            d_first, d_second, d_total, d_gap = d_x[i], d_x[j], grad[e, 1 + pair], grad[e, 3 + pair]
            for k in range(width):
                gap, slope = first[k] - second[k], d_gap[k]
                signed = (slope if gap > 0 else nothing) - (slope if gap < 0 else nothing)
                d_first[k] += d_total[k] + signed
                d_second[k] += d_total[k] - signed
    return d_x[:edges]
