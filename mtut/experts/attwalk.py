"""AttWalk (Ben Izhak et al. 2022): MeshWalker's walks attend to each other, and yield one descriptor."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch_geometric.data import Batch

from mtut.experts.meshwalker import MeshWalker
from mtut.model import Task

MARGIN = 5.0  # of the triplet-centre loss


class CrossWalkAttention(nn.Module):
    """The authors' development code bypasses the query and key maps. We use them."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.qkv = nn.Linear(width, 3 * width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        """G (B, n, d), the weight of each of n walks in each channel, from the walks' features X (B, n, d)."""
        return nn.functional.scaled_dot_product_attention(*self.qkv(x).chunk(3, dim=2)).softmax(dim=1)


class AttWalk(MeshWalker):
    """The paper first trains the backbone on single walks, and then the attention alone. We run both losses at once.

    The first arguments are `MeshWalker`'s.
    """

    segments = False

    def __init__(
        self,
        task: Task,
        dense: Sequence[int] = (128, 256),
        recurrent: Sequence[int] = (1024, 1024, 512),
        length: int = 200,
        walks: int = 8,
        test_walks: int = 8,
        features: str = "positions",
        readout: str = "last",
        penalty: float = 1e-4,
        # Whether the attention's loss reaches the backbone too. If not, each part learns only from its own loss.
        joint: bool = False,
        # The weight of the triplet-centre loss, which pulls descriptors to their class's centre for retrieval.
        triplet: float = 0.1,
    ) -> None:
        super().__init__(task, dense, recurrent, length, walks, test_walks, features, readout, penalty)
        self.joint, self.triplet = joint, triplet
        self.attention = CrossWalkAttention(recurrent[-1])
        self.mesh_head = nn.Linear(recurrent[-1], task.classes)
        self.centres = nn.Parameter(torch.randn(task.classes, recurrent[-1]) / 10) if triplet else None

    def embed(self, batch: Batch) -> Tensor:
        """f (B, d), the sum over walks of G * X. It and X are left on the batch, for `loss`."""
        batch.each_walk = self.walk_features(batch)
        x = batch.each_walk if self.joint else batch.each_walk.detach()
        batch.descriptor = (self.attention(x) * x).sum(dim=1)
        return batch.descriptor

    def forward(self, batch: Batch) -> Tensor:
        return self.mesh_head(self.embed(batch))

    def loss(self, logits: Tensor, batch: Batch, smoothing: float) -> Tensor:
        per_walk = super().loss(self.head(batch.each_walk).log_softmax(dim=2).mean(dim=1), batch, smoothing)
        total = per_walk + nn.functional.cross_entropy(logits, batch.y, label_smoothing=smoothing)
        if self.centres is not None:
            total = total + self.triplet * triplet_centre_loss(batch.descriptor, self.centres, batch.y)
        return total


def triplet_centre_loss(descriptors: Tensor, centres: Tensor, y: Tensor) -> Tensor:
    """Zero once each of the `descriptors` (B, d) is nearer, by `MARGIN`, to its class's centre than to any other."""
    distance = torch.cdist(descriptors, centres)  # (B, C)
    own = distance.gather(1, y[:, None])[:, 0]
    nearest_other = distance.scatter(1, y[:, None], torch.inf).amin(dim=1)
    return (MARGIN + own - nearest_other).relu().mean()
