"""Attention over a list of neighbour pairs, which HMC and PD-MeshNet are built from.

A target x is updated from its neighbours y:

    e_xy = LeakyReLU(a_x . (h_x W_x) + a_y . (h_y W_y))        a score for each pair
    att_xy = softmax of e_xy over the neighbours y of x
    m_x = sum over y of att_xy h_y W_y

Two rearrangements make this cheap. First, `a . (h W)` equals `h . (W a)`, which is one number for each cell, so no
features are concatenated for each pair. Second, W_y can be applied once, after the sum.
"""

import torch
from torch import Tensor, nn
from torch_geometric.utils import softmax

from mtut.layers.fused_attention import FusedAttend

SLOPE = 0.2  # of the LeakyReLU


def attention_weights(h_x: Tensor, h_y: Tensor, u_x: Tensor, u_y: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """(P,) att_xy for the pairs (x[p], y[p]), from features h (cells, d) and score vectors u = W a (d,)."""
    scores = nn.functional.leaky_relu((h_x @ u_x)[x] + (h_y @ u_y)[y], SLOPE)
    return softmax(scores, x.long(), num_nodes=len(h_x))


def attend_plain(h_x: Tensor, h_y: Tensor, u_x: Tensor, u_y: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """(target cells, d_y) each target's attention-weighted mean of its neighbours; zero if it has none."""
    weighted = attention_weights(h_x, h_y, u_x, u_y, x, y)[:, None] * h_y.index_select(0, y)
    return h_y.new_zeros(len(h_x), h_y.shape[1]).index_add_(0, x, weighted)


def attend(h_x: Tensor, h_y: Tensor, u_x: Tensor, u_y: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """`attend_plain` on any device. On the CPU it runs as compiled loops that store no (P, d) array."""
    if h_x.is_cpu:
        return FusedAttend.apply(h_x, h_y, u_x, u_y, x, y, SLOPE)
    return attend_plain(h_x, h_y, u_x, u_y, x, y)


class GraphAttention(nn.Module):
    """One head of graph attention (Velickovic et al. 2018), with no self-loops and no bias."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.weight = glorot(in_channels, out_channels)
        self.a = glorot(2 * out_channels, 1)  # a_x, then a_y

    def forward(self, h: Tensor, pairs: Tensor) -> Tensor:
        """(cells, out) messages from `h` (cells, in) along `pairs` (2, P)."""
        return attend(h, h, *self._score_vectors(), *pairs) @ self.weight

    def _score_vectors(self) -> tuple[Tensor, Tensor]:
        u_x, u_y = self.a.view(2, -1) @ self.weight.T
        return u_x, u_y


def glorot(rows: int, columns: int) -> nn.Parameter:
    return nn.Parameter(nn.init.xavier_uniform_(torch.empty(rows, columns), gain=2**0.5))
