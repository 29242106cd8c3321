"""From vertices to tokens and back: SAG pooling within each patch (Section 4.2), and up-pooling (Eq. 12)."""

import torch
from torch import Tensor, nn
from torch_geometric.nn import GATConv


class Tokenizer(nn.Module):
    """Scores every vertex, and keeps the K best of each patch. Sequence k holds each patch's k-th best.

    "sag" scores a vertex by graph attention over its neighbours in the patch; "topk" by its own features alone.
    """

    def __init__(self, width: int, keep: int, pooling: str = "sag", heads: int = 2) -> None:
        super().__init__()
        self.keep = keep
        sag = pooling == "sag"
        self.scorer = GATConv(width, 1, heads, concat=False, add_self_loops=False) if sag else nn.Linear(width, 1)

    def scores(self, h: Tensor, edge_index: Tensor, patch: Tensor) -> Tensor:
        """(V,) from features `h` (V, d), edges (2, P) and each vertex's patch (V,)."""
        if isinstance(self.scorer, nn.Linear):
            return self.scorer(h)[:, 0]
        # Edges between patches are redirected to a dummy vertex. Dropping them would make the CPU wait for the GPU.
        inside = edge_index.where(patch[edge_index[0]] == patch[edge_index[1]], len(h))
        loops = torch.arange(len(h), device=h.device).expand(2, -1)
        return self.scorer(torch.cat([h, h[:1]]), torch.cat([inside, loops], dim=1))[:-1, 0]

    def forward(self, h: Tensor, edge_index: Tensor, patch: Tensor, patches: int) -> tuple[Tensor, Tensor]:
        """Tokens Y (K, patches, d), and g (K, patches): each token's vertex, or -1 if the patch has too few."""
        scores = self.scores(h, edge_index, patch)
        # Two vertices with the same neighbours in a patch often tie. Their features decide, and not rounding.
        g = best_of_each_patch((scores + 1e-3 * h.mean(dim=1)).detach(), patch, patches, self.keep)
        # Selecting has no gradient, so the scorer learns only through this product.
        return h[g] * (scores[g].sigmoid() * (g >= 0))[..., None], g


def best_of_each_patch(scores: Tensor, patch: Tensor, patches: int, keep: int) -> Tensor:
    """(keep, patches) the vertices of each patch from the highest score down, padded with -1."""
    by_score = scores.argsort(descending=True, stable=True)
    in_patch, then_by_patch = patch[by_score].sort(stable=True)
    rank = torch.arange(len(patch), device=patch.device) - torch.searchsorted(in_patch, in_patch)
    g = patch.new_full((keep + 1, patches), -1)  # the extra row receives all lower ranks, and is dropped
    g[rank.clamp_max(keep), in_patch] = by_score[then_by_patch]
    return g[:keep]


def up_pool_to_kept(z: Tensor, g: Tensor, vertices: int) -> Tensor:
    """(V, d) Eq. 12 as printed: tokens `z` (K, patches, d) return to their vertices, and the rest get zero."""
    padded = z.new_zeros(vertices + 1, z.shape[-1]).index_put((g,), z)  # missing tokens, at g = -1, go to the last row
    return padded[:-1]


def up_pool_to_patch(z: Tensor, g: Tensor, patch: Tensor) -> Tensor:
    """(V, d) every vertex gets the mean of its patch's tokens."""
    present = (g >= 0)[..., None]
    return ((z * present).sum(dim=0) / present.sum(dim=0).clamp_min(1)).index_select(0, patch)
