"""Batch normalisation for networks that pool."""

from torch import Tensor, nn


class BatchNorm(nn.BatchNorm1d):
    """Batch normalisation over rows, which uses its running statistics if pooling has left a single row."""

    def forward(self, x: Tensor) -> Tensor:
        training = self.training and len(x) > 1
        return nn.functional.batch_norm(x, self.running_mean, self.running_var, self.weight, self.bias, training)
