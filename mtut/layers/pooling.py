"""What the networks that pool share: the order in which to pool, and a normalisation of what is left."""

import numpy as np
from torch import Tensor, nn

TIE = 1e-5  # scores whose ratio is this close to 1 differ only by rounding


def argsort_per_mesh(scores: Tensor, mesh: np.ndarray) -> np.ndarray:
    """(N,) row numbers, sorted by `mesh` (N,) and then by ascending `scores` (N,), which must not be negative.

    Near ties are broken by row number, because otherwise rounding would decide how a symmetric shape is pooled.
    """
    log_scores = np.log(np.nan_to_num(scores.numpy(force=True)).astype(np.float64) + 1e-30)
    keys = 1000.0 * mesh + log_scores  # no two logarithms differ by 1000, so the meshes stay apart
    order = keys.argsort()
    tie_group = np.cumsum(np.diff(keys[order], prepend=-np.inf) > TIE)
    return np.sort(tie_group * len(order) + order) % max(1, len(order))  # by group, and then by row


class BatchNorm(nn.BatchNorm1d):
    """Batch normalisation over rows, which uses its running statistics if pooling has left a single row."""

    def forward(self, x: Tensor) -> Tensor:
        training = self.training and len(x) > 1
        return nn.functional.batch_norm(x, self.running_mean, self.running_var, self.weight, self.bias, training)
