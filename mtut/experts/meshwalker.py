"""MeshWalker (Lahav and Tal 2020): a recurrent network reads random walks over the surface."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.data import Batch, Data

from mtut import MtutError
from mtut.layers.sparse import average, average_of_three
from mtut.layers.walks import StepFeatures, prepare_for_walks, sample_walks
from mtut.mesh import Mesh
from mtut.model import Model, Task

VISITS = 12  # to segment, prediction draws enough walks for this many votes a vertex


class WalkNorm(nn.InstanceNorm1d):
    """Normalise each channel of (L, W, d) over the steps of its own walk."""

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.permute(1, 2, 0)).permute(2, 0, 1)


class MeshWalker(Model):
    """Two dense layers on each step, then GRUs along the walk. Each walk votes, and is its own training sample."""

    segments, prepared_by = True, ()

    def __init__(
        self,
        task: Task,
        dense: Sequence[int] = (128, 256),  # the widths of the dense layers
        recurrent: Sequence[int] = (1024, 1024, 512),  # the widths of the GRUs
        length: int = 100,  # steps in a walk
        walks: int = 1,  # walks on a mesh each time it is used in training
        test_walks: int = 16,  # walks on a mesh to predict
        # See `StepFeatures`. "invariant" also drops the normalisation along the walk, which would erase means.
        features: str = "differences",
        readout: str = "last",  # to classify, "last" reads a walk's last state, and "mean" the mean of its states
        penalty: float = 1e-4,  # the weight in the loss of the squared parameters
    ) -> None:
        super().__init__(task)
        if min(*dense, *recurrent, length - 1, walks, test_walks) < 1 or readout not in ("last", "mean"):
            raise MtutError("a walk model needs positive sizes, two steps or more, and a readout of 'last' or 'mean'")
        self.length, self.walks, self.test_walks = length, walks, test_walks
        self.readout, self.penalty = readout, penalty
        self.steps, self.dense = StepFeatures(features, task.aligned), nn.Sequential()
        for a, b in pairwise([self.steps.channels, *dense]):
            norm = [] if features == "invariant" else [WalkNorm(b, affine=True)]
            self.dense.extend([nn.Linear(a, b, bias=not norm), *norm, nn.ReLU()])
        self.recurrent = nn.ModuleList(nn.GRU(a, b) for a, b in pairwise([dense[-1], *recurrent]))
        self.head = nn.Linear(recurrent[-1], task.classes)

    def prepare(self, mesh: Mesh) -> Data:
        return prepare_for_walks(mesh)

    def sample(self, data: Data, rng: np.random.Generator) -> Data:
        covering = math.ceil(2 * VISITS * data.num_nodes / self.length) if self.task.segment else 0
        count = self.walks if self.training else max(self.test_walks, covering)
        return sample_walks(self.steps.augment(data, rng), count, self.length, rng)

    def calibrate(self, batch: Batch) -> None:
        self.steps.calibrate(batch)

    def states(self, batch: Batch) -> Tensor:
        """(L, W, d) the last GRU's state after each step of each walk."""
        x = self.dense(self.steps(batch, batch.walk_index))
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):  # TF32 would keep only three digits
            for gru in self.recurrent:
                x = gru(x)[0]
        return x

    def walk_features(self, batch: Batch) -> Tensor:
        """(B, n, d) a vector for each of a mesh's n walks."""
        states = self.states(batch)
        return (states[-1] if self.readout == "last" else states.mean(dim=0)).unflatten(0, (batch.num_graphs, -1))

    def embed(self, batch: Batch) -> Tensor:
        return average(self.states(batch).mean(dim=0), batch.batch[batch.walk_index[0]], batch.num_graphs)

    def forward(self, batch: Batch) -> Tensor:
        """The logarithm of the mean vote. In training, the mean of the votes' logarithms: see `loss`."""
        if self.task.segment:
            return self._label_faces(batch)
        votes = self.head(self.walk_features(batch)).log_softmax(dim=2)
        return votes.mean(dim=1) if self.training else votes.logsumexp(dim=1) - math.log(votes.shape[1])

    def _label_faces(self, batch: Batch) -> Tensor:
        """Each step of a walk's second half votes for its vertex; the first half only gathers context."""
        half, count = self.length // 2, len(batch.pos)
        votes = self.head(self.states(batch)[-half:].flatten(0, 1)).log_softmax(dim=1)
        votes = torch.cat([votes if self.training else votes.exp(), torch.ones_like(votes[:, :1])], dim=1)
        at_vertex = average(votes, batch.walk_index[-half:].flatten(), count)  # the last column: was it visited?
        if not self.training:  # smooth over neighbours, and fall back on the mesh's mean where no walk came
            whole = average(at_vertex, batch.batch, batch.num_graphs)[batch.batch]
            at_vertex = at_vertex + average(at_vertex, batch.edge_index[0], count, batch.edge_index[1]) / 2
            at_vertex = at_vertex + 1e-4 * whole
        on_face = average_of_three(at_vertex, batch.face.T)
        face_votes, visited = on_face.split([self.task.classes, 1], dim=1)
        mean = face_votes / visited.clamp_min(1e-9)
        return mean if self.training else mean.clamp_min(1e-30).log()

    def loss(self, logits: Tensor, batch: Batch, smoothing: float) -> Tensor:
        """The mean of each vote's own cross-entropy. A face that no walk reached has zero logits, and adds nothing."""
        rows = -(1 - smoothing) * logits.gather(1, batch.y[:, None])[:, 0] - smoothing * logits.mean(dim=1)
        squares = sum(parameter.square().sum() for parameter in self.parameters()) if self.penalty else 0
        return rows @ batch.weight / batch.num_graphs + self.penalty * squares
