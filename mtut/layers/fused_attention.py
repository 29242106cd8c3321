"""`attend_plain` of `attention.py` and its gradient as compiled loops, for the CPU. Read that first."""

from typing import Any

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from mtut.layers.compiled import arrays, compiled


class FusedAttend(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> Tensor:
        *tensors, ctx.slope = inputs
        mixed, ctx.att, ctx.positive = _forward(*arrays(*tensors), ctx.slope)
        ctx.save_for_backward(*tensors)
        return torch.from_numpy(mixed)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_mixed: Tensor) -> tuple[Tensor | None, ...]:
        grads = _backward(*arrays(d_mixed), tuple(arrays(*ctx.saved_tensors)), ctx.slope, ctx.att, ctx.positive)
        return *map(torch.from_numpy, grads), None, None, None


@compiled
def _forward(
    h_x: ndarray, h_y: ndarray, u_x: ndarray, u_y: ndarray, x: ndarray, y: ndarray, slope: float
) -> tuple[ndarray, ndarray, ndarray]:
    if len(x) != len(y) or h_x.shape[1] != len(u_x) or h_y.shape[1] != len(u_y):
        raise ValueError("the shapes of features, score vectors and pairs do not fit together")
    if (x >= len(h_x)).any() or (y >= len(h_y)).any():
        raise IndexError("a pair names a cell that has no features")
    s_x, s_y = _cell_scores(h_x, u_x), _cell_scores(h_y, u_y)
    att, positive = np.empty(len(x), h_y.dtype), np.empty(len(x), np.bool_)
    top, total = np.full(len(h_x), -np.inf, h_y.dtype), np.zeros(len(h_x), h_y.dtype)
    for p in range(len(x)):  # scores, and each target's highest
        score = s_x[x[p]] + s_y[y[p]]
        positive[p] = score > 0
        att[p] = max(score, slope * score)
        top[x[p]] = max(top[x[p]], att[p])
    for p in range(len(x)):
        att[p] = np.exp(att[p] - top[x[p]])
        total[x[p]] += att[p]
    mixed = np.zeros((len(h_x), h_y.shape[1]), h_y.dtype)
    for p in range(len(x)):
        i, j = x[p], y[p]
        att[p] = weight = att[p] / total[i]
        for c in range(h_y.shape[1]):
            mixed[i, c] += weight * h_y[j, c]
    return mixed, att, positive


@compiled
def _backward(d_mixed: ndarray, inputs: tuple, slope: float, att: ndarray, positive: ndarray) -> tuple[ndarray, ...]:
    h_x, h_y, u_x, u_y, x, y = inputs
    d_h_x, d_h_y = np.zeros_like(h_x), np.zeros_like(h_y)
    d_att, mean = np.empty_like(att), np.zeros(len(h_x), att.dtype)
    for p in range(len(x)):  # through the weighted sum
        i, j, weight, dot = x[p], y[p], att[p], att.dtype.type(0)
        for c in range(h_y.shape[1]):
            dot += d_mixed[i, c] * h_y[j, c]
            d_h_y[j, c] += weight * d_mixed[i, c]
        d_att[p] = dot
        mean[i] += weight * dot
    d_s_x, d_s_y = np.zeros(len(h_x), att.dtype), np.zeros(len(h_y), att.dtype)
    for p in range(len(x)):  # through the softmax and the LeakyReLU
        d_score = att[p] * (d_att[p] - mean[x[p]]) * (slope + (1 - slope) * positive[p])
        d_s_x[x[p]] += d_score
        d_s_y[y[p]] += d_score
    d_u_x, d_u_y = (_cell_scores_backward(d_s_x, h_x, u_x, d_h_x), _cell_scores_backward(d_s_y, h_y, u_y, d_h_y))
    return d_h_x, d_h_y, d_u_x, d_u_y


@compiled
def _cell_scores(h: ndarray, u: ndarray) -> ndarray:
    """s = h @ u."""
    s = np.empty(len(h), h.dtype)
    for i in range(len(h)):
        dot = h.dtype.type(0)
        for c in range(len(u)):
            dot += h[i, c] * u[c]
        s[i] = dot
    return s


@compiled
def _cell_scores_backward(d_s: ndarray, h: ndarray, u: ndarray, d_h: ndarray) -> ndarray:
    """Add the gradient of s = h @ u to `d_h`, and return that of `u`."""
    d_u = np.zeros_like(u)
    for i in range(len(h)):
        d = d_s[i]
        for c in range(len(u)):
            d_u[c] += d * h[i, c]
            d_h[i, c] += d * u[c]
    return d_u
