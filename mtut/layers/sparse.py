"""Sums along lists of pairs (target[p], source[p]). On the CPU they run as loops that store no (P, d) array."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from mtut.layers.compiled import arrays, compiled


def mix(x: Tensor, weights: Tensor, target: Tensor, source: Tensor, rows: int) -> Tensor:
    """(rows, d) for each target, the sum of weights[p] * x[source[p]] over its pairs."""
    return (_Mix.apply if x.is_cpu else mix_plain)(x, weights, target, source, rows)


def mix_plain(x: Tensor, weights: Tensor, target: Tensor, source: Tensor, rows: int) -> Tensor:
    return x.new_zeros(rows, x.shape[1]).index_add_(0, target, weights[:, None] * x.index_select(0, source))


def dots(x: Tensor, y: Tensor, target: Tensor, source: Tensor) -> Tensor:
    """(P,) x[target[p]] . y[source[p]]."""
    return (_Dots.apply if x.is_cpu else dots_plain)(x, y, target, source)


def dots_plain(x: Tensor, y: Tensor, target: Tensor, source: Tensor) -> Tensor:
    return (x.index_select(0, target) * y.index_select(0, source)).sum(dim=1)


def average(x: Tensor, target: Tensor, rows: int, source: Tensor | None = None) -> Tensor:
    """(rows, d) each target's mean over its sources, or zero. By default, pair p's source is row p of `x`."""
    source = torch.arange(len(x), device=x.device) if source is None else source
    counts = x.new_zeros(rows).scatter_add_(0, target, x.new_ones(len(target)))  # `bincount` would wait for a GPU
    return mix(x, 1 / counts[target], target, source, rows)


def average_of_three(x: Tensor, triples: Tensor) -> Tensor:
    """(F, d) the mean of the rows of `x` that each of `triples` (F, 3) names, such as a face's corners."""
    faces = torch.arange(len(triples), device=x.device).repeat_interleave(3)
    return average(x, faces, len(triples), triples.flatten())


class _Mix(torch.autograd.Function):
    """The gradient of either operation is made of the two of them."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weights: Tensor, target: Tensor, source: Tensor, rows: int) -> Tensor:
        ctx.save_for_backward(x, weights, target, source)
        return torch.from_numpy(_mix(*arrays(x, weights, target, source), rows))

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weights, target, source = ctx.saved_tensors
        d_weights = dots(grad, x, target, source) if ctx.needs_input_grad[1] else None
        return mix(grad, weights, source, target, len(x)), d_weights, None, None, None


class _Dots(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, y: Tensor, target: Tensor, source: Tensor) -> Tensor:
        ctx.save_for_backward(x, y, target, source)
        return torch.from_numpy(_dots(*arrays(x, y, target, source)))

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, y, target, source = ctx.saved_tensors
        return mix(y, grad, target, source, len(x)), mix(x, grad, source, target, len(y)), None, None


@compiled
def _mix(x: np.ndarray, weights: np.ndarray, target: np.ndarray, source: np.ndarray, rows: int) -> np.ndarray:
    if not len(weights) == len(target) == len(source) or (target >= rows).any() or (source >= len(x)).any():
        raise IndexError("the pairs do not fit the rows")
    total = np.zeros((rows, x.shape[1]), x.dtype)
    for p in range(len(target)):
        i, j, weight = target[p], source[p], weights[p]
        for c in range(x.shape[1]):
            total[i, c] += weight * x[j, c]
    return total


@compiled
def _dots(x: np.ndarray, y: np.ndarray, target: np.ndarray, source: np.ndarray) -> np.ndarray:
    if x.shape[1] != y.shape[1] or len(target) != len(source) or (target >= len(x)).any() or (source >= len(y)).any():
        raise IndexError("the pairs do not fit the rows")
    result = np.empty(len(target), x.dtype)
    for p in range(len(target)):
        i, j, dot = target[p], source[p], x.dtype.type(0)
        for c in range(x.shape[1]):
            dot += x[i, c] * y[j, c]
        result[p] = dot
    return result
