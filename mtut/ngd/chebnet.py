"""The local branch: ChebNet (Defferrard et al. 2016) on the mesh's vertices and edges."""

from typing import Any

import torch
from torch import Tensor, nn


class Laplacian:
    """The scaled graph Laplacian -D^(-1/2) A D^(-1/2), from edges (2, P) listed both ways and sorted by row."""

    def __init__(self, edge_index: Tensor, vertices: int) -> None:
        rows, self.columns = edge_index
        self.starts = torch.searchsorted(rows, torch.arange(vertices + 1, device=rows.device))
        scale = self.starts.diff().float().rsqrt()
        self.weights = -scale[rows] * scale[self.columns]

    def __matmul__(self, h: Tensor) -> Tensor:
        return _SymmetricProduct.apply(h, self)


class _SymmetricProduct(torch.autograd.Function):
    """`embedding_bag` is torch's quickest sparse product. For a symmetric matrix it is its own gradient."""

    @staticmethod
    def forward(ctx: Any, h: Tensor, matrix: Laplacian) -> Tensor:
        ctx.matrix = matrix
        return nn.functional.embedding_bag(
            matrix.columns, h.detach().contiguous(), matrix.starts[:-1], mode="sum", per_sample_weights=matrix.weights
        )

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return ctx.matrix @ gradient, None


class ChebConv(nn.Module):
    """A learned polynomial of the Laplacian: the sum of T_k(L) h W_k, which sees `order` - 1 rings."""

    def __init__(self, width: int, order: int = 3) -> None:
        super().__init__()
        self.order, self.linear = order, nn.Linear(order * width, width)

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
