"""The local branch: ChebNet (Defferrard et al. 2016) on the mesh's vertices and edges."""

import torch
from torch import Tensor, nn

from mtut.layers.sparse import mix
from mtut.model import Linear


class Laplacian:
    """The scaled graph Laplacian -D^(-1/2) A D^(-1/2), from edges (2, P) that are listed both ways."""

    def __init__(self, edge_index: Tensor, vertices: int) -> None:
        self.rows, self.columns = edge_index
        ones = torch.ones_like(self.rows, dtype=torch.float32)
        scale = ones.new_zeros(vertices).index_add_(0, self.rows, ones).rsqrt()
        self.weights = -scale[self.rows] * scale[self.columns]

    def __matmul__(self, h: Tensor) -> Tensor:
        return mix(h, self.weights, self.rows, self.columns, len(h))


class ChebConv(nn.Module):
    """A learned polynomial of the Laplacian: the sum of T_k(L) h W_k, which sees `order` - 1 rings."""

    def __init__(self, width: int, order: int = 3) -> None:
        super().__init__()
        self.order, self.linear = order, Linear(order * width, width)

    def forward(self, h: Tensor, laplacian: Laplacian) -> Tensor:
        terms = [h, laplacian @ h]
        while len(terms) < self.order:
            terms.append(2 * (laplacian @ terms[-1]) - terms[-2])
        return self.linear(torch.cat(terms, dim=1))


class ChebNet(nn.Module):
    """Residual blocks of normalisation, convolution and ReLU."""

    def __init__(self, width: int, layers: int) -> None:
        super().__init__()
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(layers))
        self.convolutions = nn.ModuleList(ChebConv(width) for _ in range(layers))

    def forward(self, h: Tensor, laplacian: Laplacian) -> Tensor:
        for norm, convolution in zip(self.norms, self.convolutions, strict=True):
            h = h + convolution(norm(h), laplacian).relu()
        return h
