"""Higher-order attention: the two blocks of Hajij et al. (2023), Definitions 31 to 33.

Both blocks update a target cell x from its neighbours y with `attend`, whose equations are in
`mtut/layers/attention.py`. They differ in whether x and y have the same rank.
"""

from torch import Tensor, nn

from mtut.layers.attention import GraphAttention, attend, attention_weights, glorot


class SameRankAttention(GraphAttention):
    """Attention over a square neighbourhood, among cells of one rank (HBS in TopoModelX).

    This is ordinary graph attention, with the cells as nodes.
    """


class CrossRankAttention(nn.Module):
    """Attention over an incidence matrix, between a lower and a higher rank (HBNS in TopoModelX).

    A pair has one score, which serves both directions; only the softmax differs.
    """

    def __init__(self, low_channels: int, high_channels: int, out_channels: int) -> None:
        super().__init__()
        self.weight_low = glorot(low_channels, out_channels)
        self.weight_high = glorot(high_channels, out_channels)
        self.a = glorot(2 * out_channels, 1)  # a_high, then a_low

    def up(self, h_low: Tensor, h_high: Tensor, pairs: Tensor) -> Tensor:
        """(high cells, out) messages from the lower rank. `pairs` (2, P) lists (low, high)."""
        (u_low, u_high), (low, high) = self._score_vectors(), pairs
        if len(h_low) < len(h_high) and h_low.shape[1] >= self.weight_low.shape[1]:  # cheaper to apply W first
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
