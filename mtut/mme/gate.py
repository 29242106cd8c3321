"""The transformer gate (Section 3.1, Figure 3), which scores the experts from random walks alone.

The paper gives only its depth. The windows, and a decoder that reads the walk again, follow the authors' code.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.data import Batch, Data

from mtut import MtutError
from mtut.layers.sparse import average
from mtut.layers.walks import StepFeatures, prepare_for_walks, sample_walks
from mtut.mesh import Mesh
from mtut.model import Model, Task, mlp

MAX_SEQUENCES = 65_535  # the most that one call of CUDA's attention takes


def position_codes(count: int, width: int) -> Tensor:
    """(count, width) the sines and cosines of Vaswani et al. (2017)."""
    angles = torch.arange(count)[:, None] / 10_000 ** (torch.arange(0, width, 2) / width)
    return torch.stack([angles.sin(), angles.cos()], dim=2).flatten(1)


class WalkGate(Model):
    """A classifier whose classes are the experts or, while it imitates one of them, the data's own.

    The encoder attends within windows of K steps, and averages each to a token. The decoder attends along the walk,
    and to those tokens. Every window scores the experts, and the mesh takes the mean over all windows of all walks.
    """

    def __init__(
        self,
        task: Task,
        width: int = 256,
        layers: int = 8,  # in the encoder, and as many in the decoder
        heads: int = 8,
        hidden: int = 768,  # the width of the feed-forward networks
        window: int = 20,  # K
        share: float = 0.4,  # a walk's length as a share of the vertices, rounded to whole windows
        walks: int = 8,  # walks on a mesh each time it is used in training
        test_walks: int = 32,  # walks on a mesh to predict
        features: str = "positions",  # see `StepFeatures`
    ) -> None:
        super().__init__(task)
        if min(width, layers, heads, hidden, window, walks, test_walks) < 1 or width % (2 * heads) or share <= 0:
            raise MtutError("the gate needs positive sizes, and a width that twice its heads divides")
        self.window, self.share, self.walks, self.test_walks = window, share, walks, test_walks
        self.steps = StepFeatures(features, task.aligned)
        self.to_encoder, self.to_decoder = (mlp(self.steps.channels, width // 2, width) for _ in range(2))
        options: dict[str, Any] = {"dim_feedforward": hidden, "dropout": 0.0, "batch_first": True, "norm_first": True}
        self.encoder = nn.Sequential(*(nn.TransformerEncoderLayer(width, heads, **options) for _ in range(layers)))
        self.decoder = nn.ModuleList(nn.TransformerDecoderLayer(width, heads, **options) for _ in range(layers))
        self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, task.classes)

    def prepare(self, mesh: Mesh) -> Data:
        return prepare_for_walks(mesh)

    def sample(self, data: Data, rng: np.random.Generator) -> Data:
        """`walk_index` (K + 1, windows) lists each window, walk by walk, after the vertex that leads into it."""
        count = self.walks if self.training else self.test_walks
        windows = max(1, round(self.share * data.num_nodes / self.window))
        data = sample_walks(self.steps.augment(data, rng), count, windows * self.window, rng)
        data.walk_index = data.walk_index.T.unfold(1, self.window + 1, self.window).flatten(0, 1).T
        data.windows = torch.full((count,), windows)
        return data

    def calibrate(self, batch: Batch) -> None:
        self.steps.calibrate(batch)

    def score_windows(self, x: Tensor, windows: Tensor) -> Tensor:
        """Logits (N, J) from the step features `x` (N, K, channels) of walks that have `windows` (W,) each."""
        longest = int(windows.max())
        codes = position_codes(max(self.window, longest), self.head.in_features).to(x)
        parts = x.split(MAX_SEQUENCES)
        encoded = torch.cat([self.encoder(self.to_encoder(part) + codes[: self.window]).mean(dim=1) for part in parts])
        present = torch.arange(longest, device=x.device) < windows[:, None]  # (W, T): walks differ in length
        rows = (present.flatten().cumsum(0) - 1).view_as(present)  # the window at each place; padding repeats the last
        memory = encoded[rows] + codes[:longest]
        y = self.to_decoder(x).mean(dim=1)[rows] + codes[:longest]
        y = torch.cat(list(map(self._decode, *(each.split(MAX_SEQUENCES) for each in (y, memory, ~present)))))
        return self.head(self.norm(y[present]))

    def _decode(self, y: Tensor, memory: Tensor, padding: Tensor) -> Tensor:
        for layer in self.decoder:
            y = layer(y, memory, tgt_key_padding_mask=padding, memory_key_padding_mask=padding)
        return y

    def window_logits(self, batch: Batch) -> Tensor:
        return self.score_windows(self.steps(batch, batch.walk_index).transpose(0, 1), batch.windows)

    def forward(self, batch: Batch) -> Tensor:
        """(B, J) logits. Their softmax is the weights s."""
        return average(self.window_logits(batch), batch.batch[batch.walk_index[0]], batch.num_graphs)
