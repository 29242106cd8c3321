"""The two-level HMC layer (Hajij et al. 2023, Figure 35b), on a batch of complexes."""

import torch
from torch import Tensor, nn
from torch_geometric.data import Data

from mtut import check_choice
from mtut.hmc.attention import CrossRankAttention, SameRankAttention

ACTIVATIONS = {"relu": torch.relu_, "tanh": torch.tanh_, "identity": lambda x: x}

Cells = tuple[Tensor, Tensor, Tensor]  # features on vertices (V, d), edges (E, d) and faces (F, d)


class HMCLayer(nn.Module):
    """Level 1 mixes the ranks up and down. Level 2 mixes within each rank, and upwards.

    One activation serves as both phi_u, on each message, and phi_a, on each rank's sum of messages.
    """

    def __init__(self, in_channels: tuple[int, ...], width: int, activation: str = "relu") -> None:
        super().__init__()
        check_choice("activation", activation, ACTIVATIONS)
        self.phi = ACTIVATIONS[activation]
        d_0, d_1, d_2 = in_channels
        self.level1_00 = SameRankAttention(d_0, width)
        self.level1_01 = CrossRankAttention(d_0, d_1, width)
        self.level1_12 = CrossRankAttention(d_1, d_2, width)
        self.level2_00 = SameRankAttention(width, width)
        self.level2_11 = SameRankAttention(width, width)
        self.level2_22 = SameRankAttention(width, width)
        self.level2_01 = CrossRankAttention(width, width, width)
        self.level2_12 = CrossRankAttention(width, width, width)

    def forward(self, h: Cells, cells: Data) -> Cells:
        """New features on all three ranks. `cells` holds the five neighbourhoods as (2, P) pairs."""
        h_0, h_1, h_2 = h
        b_1, b_2 = cells.incidence_1, cells.incidence_2
        # Level 1: m^(0->0) and m^(1->0); m^(0->1) and m^(2->1); m^(1->2).
        i_0 = self.merge(self.level1_00(h_0, cells.adjacency_0), self.level1_01.down(h_0, h_1, b_1))
        i_1 = self.merge(self.level1_01.up(h_0, h_1, b_1), self.level1_12.down(h_1, h_2, b_2))
        i_2 = self.merge(self.level1_12.up(h_1, h_2, b_2))
        # Level 2: m^(r->r), with m^(0->1) and m^(1->2). The source's m^(1->0) is never defined, and is left out.
        return (
            self.merge(self.level2_00(i_0, cells.adjacency_0)),
            self.merge(self.level2_11(i_1, cells.adjacency_1), self.level2_01.up(i_0, i_1, b_1)),
            self.merge(self.level2_22(i_2, cells.coadjacency_2), self.level2_12.up(i_1, i_2, b_2)),
        )

    def merge(self, first: Tensor, second: Tensor | None = None) -> Tensor:
        """phi_a(sum of phi_u(message)), for the one or two messages that reach a rank."""
        total = self.phi(first) if second is None else self.phi(first) + self.phi(second)
        return total.tanh() if self.phi is torch.tanh_ else total  # ReLU leaves a sum of ReLUs as it is
