"""The K graph transformers (Eqs. 7 to 11), as one batched operation on complete graphs of N tokens."""

import torch
from torch import Tensor, nn


class GraphTransformerLayer(nn.Module):
    """One layer of all K transformers, each with its own weights, and with `heads` heads.

    The edge term sits inside the exponential, exp(q . (k + e) / sqrt(d)), as in the graph transformer that the paper
    adopts. Eq. 7d as printed adds it outside, where weights could turn negative. The biases of Eqs. 7b and 7c add
    the same to a whole row of scores, which the softmax cancels, so they are left out.

    The `last` layer averages its heads and stops (Eq. 10). The others join them (Eq. 9), and apply Eq. 11. `edges` says
    whether there are edge features. `skip` adds the layer's input to its result: the equations have no such term, but
    without it a token is only ever a mean over all tokens.
    """

    def __init__(
        self, sequences: int, width: int, heads: int, last: bool = False, edges: bool = True, skip: bool = True
    ) -> None:
        super().__init__()
        self.heads, self.last, self.skip = heads, last, skip
        inner = heads * width if last else width
        self.w_qkv = nn.Parameter(torch.randn(sequences, width, 3 * inner) / (2 * width) ** 0.5)
        self.b_q, self.b_v = (nn.Parameter(torch.zeros(sequences, 1, 1, inner)) for _ in range(2))
        self.w_e = nn.Parameter(torch.randn(sequences, 1, heads, inner // heads, 1)) if edges else None
        if not last:
            self.gain = nn.Parameter(torch.ones(sequences, 1, 1, width))
            self.shift = nn.Parameter(torch.zeros(sequences, 1, 1, width))

    def attention(self, h: Tensor, e: Tensor | None, present: Tensor) -> tuple[Tensor, Tensor]:
        """The weights alpha (K, B, heads, N, N) of Eq. 7, and the values v (K, B, heads, N, d_head) of Eq. 8."""
        # Eq. 7a, Eq. 7b
        q, k, v = torch.bmm(h.flatten(1, 2), self.w_qkv).unflatten(1, h.shape[1:3]).chunk(3, dim=-1)
        q, k, v = (x.unflatten(-1, (self.heads, -1)).transpose(2, 3) for x in (q + self.b_q, k, v + self.b_v))
        q = q / q.shape[-1] ** 0.5
        scores = q @ k.mT
        if e is not None:  # Eq. 7c. q . (w_e e_ij) is (q . w_e) e_ij, so no vector is made for each pair
            scores = scores + (q @ self.w_e) * e[:, :, None]
        return (scores - 1e9 * ~present[:, :, None, None]).softmax(dim=-1), v  # Eq. 7d

    def forward(self, h: Tensor, e: Tensor | None, present: Tensor) -> Tensor:
        """(K, B, N, d) from tokens `h` of that shape, edge features `e` (K, B, N, N) and a mask (K, B, N)."""
        alpha, v = self.attention(h, e, present)
        heads = alpha @ v
        mixed = heads.mean(dim=2) if self.last else heads.transpose(2, 3).flatten(-2)  # Eq. 10 or Eq. 9
        mixed = mixed + h if self.skip else mixed
        if self.last:
            return mixed
        return (nn.functional.layer_norm(mixed, mixed.shape[-1:]) * self.gain + self.shift).relu() + mixed  # Eq. 11


class Encoder(nn.Module):
    def __init__(
        self, sequences: int, width: int, heads: int, layers: int = 3, edges: bool = True, skip: bool = True
    ) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            GraphTransformerLayer(sequences, width, heads, depth == layers - 1, edges, skip) for depth in range(layers)
        )

    def forward(self, h: Tensor, e: Tensor | None, present: Tensor) -> Tensor:
        """Z (K, B, N, d), zero where there is no token."""
        for layer in self.layers:
            h = layer(h, e, present)
        return h * present[..., None]
