"""Higher-order attention: the two blocks of Hajij et al. (2023), Definitions 31 to 33.

Both blocks update a target cell x from its neighbours y in the same way:

    e_xy = LeakyReLU(a_x . (h_x W_x) + a_y . (h_y W_y))        a score for each pair
    att_xy = softmax of e_xy over the neighbours y of x
    m_x = sum over y of att_xy h_y W_y

Two regroupings make this cheap. `a . (h W)` is `h . (W a)`, one number a cell, so nothing is concatenated for
each pair. And W_y comes out of the sum, so neighbours are mixed at their own width and mapped once.
"""

import torch
from torch import Tensor, nn
from torch_geometric.utils import softmax

from mtut.hmc.fused import FusedAttend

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


class SameRankAttention(nn.Module):
    """Attention over a square neighbourhood, among cells of one rank (HBS in TopoModelX)."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.weight = _glorot(in_channels, out_channels)
        self.a = _glorot(2 * out_channels, 1)  # a_x, then a_y

    def forward(self, h: Tensor, pairs: Tensor) -> Tensor:
        """(cells, out) messages from `h` (cells, in) along `pairs` (2, P)."""
        return attend(h, h, *self._score_vectors(), *pairs) @ self.weight

    def _score_vectors(self) -> tuple[Tensor, Tensor]:
        u_x, u_y = self.a.view(2, -1) @ self.weight.T
        return u_x, u_y


class CrossRankAttention(nn.Module):
    """Attention over an incidence matrix, between a lower and a higher rank (HBNS in TopoModelX).

    A pair has one score, which serves both directions; only the softmax differs.
    """

    def __init__(self, low_channels: int, high_channels: int, out_channels: int) -> None:
        super().__init__()
        self.weight_low = _glorot(low_channels, out_channels)
        self.weight_high = _glorot(high_channels, out_channels)
        self.a = _glorot(2 * out_channels, 1)  # a_high, then a_low

    def up(self, h_low: Tensor, h_high: Tensor, pairs: Tensor) -> Tensor:
        """(high cells, out) messages from the lower rank. `pairs` (2, P) lists (low, high)."""
        (u_low, u_high), (low, high) = self._score_vectors(), pairs
        if len(h_low) < len(h_high) and h_low.shape[1] >= self.weight_low.shape[1]:  # fewer rows to map first
            return attend(h_high, h_low @ self.weight_low, u_high, self.a.view(2, -1)[1], high, low)
        return attend(h_high, h_low, u_high, u_low, high, low) @ self.weight_low

    def down(self, h_low: Tensor, h_high: Tensor, pairs: Tensor) -> Tensor:
        """(low cells, out) messages from the higher rank."""
        return attend(h_low, h_high, *self._score_vectors(), *pairs) @ self.weight_high

    def attention_down(self, h_low: Tensor, h_high: Tensor, pairs: Tensor) -> Tensor:
        """(P,) the weight that each low cell gives to each of its high cells."""
        return attention_weights(h_low, h_high, *self._score_vectors(), *pairs)

    def _score_vectors(self) -> tuple[Tensor, Tensor]:
        a_high, a_low = self.a.view(2, -1)
        return self.weight_low @ a_low, self.weight_high @ a_high


def _glorot(rows: int, columns: int) -> nn.Parameter:
    return nn.Parameter(nn.init.xavier_uniform_(torch.empty(rows, columns), gain=2**0.5))
