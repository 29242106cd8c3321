"""Several GPUs or machines, started by torchrun. Each process takes its share of every batch."""

import atexit
import os
from functools import partial
from typing import cast

import torch
from torch import Tensor, distributed, nn
from torch.distributed.nn.functional import all_reduce
from torch.nn.parallel import DistributedDataParallel
from torch_geometric.data import Batch

from mtut import MtutError
from mtut.model import Model


def place_in_team() -> tuple[int, int]:
    """This process's number, and how many there are."""
    return (
        (int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])) if distributed.is_torchelastic_launched() else (0, 1)
    )


def leading() -> bool:
    """Whether this is the process that writes files and reports."""
    return place_in_team()[0] == 0


class Step(nn.Module):
    """A model's logits and loss in one call, since a loss may use weights too."""

    def __init__(self, model: Model, smoothing: float) -> None:
        super().__init__()
        self.model, self.smoothing = model, smoothing

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        logits = self.model(batch)
        return logits.detach(), self.model.loss(logits, batch, self.smoothing)


def shared(step: Step, epochs_done: int) -> nn.Module:
    """The step, with its gradients averaged over all the processes if there are several."""
    if place_in_team()[1] == 1:
        return step
    device = next(step.parameters()).device
    if not distributed.is_initialized():
        if device.type == "cuda":
            torch.cuda.set_device(device)
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
        atexit.register(distributed.destroy_process_group)
    done, squares = summed(torch.tensor([epochs_done, epochs_done**2], device=device)).tolist()
    if done**2 != squares * place_in_team()[1]:  # equal only if all have done as many
        raise MtutError("to resume on several machines, all must see the same run folder")
    for norm in step.modules():
        if isinstance(norm, nn.BatchNorm1d) and norm.affine and norm.track_running_stats:
            norm.forward = partial(_norm_over_all, norm)  # type: ignore[method-assign,assignment]
    return DistributedDataParallel(step, find_unused_parameters=True)


def summed(tensor: Tensor) -> Tensor:
    """The sum over all the processes."""
    if place_in_team()[1] > 1:
        distributed.all_reduce(tensor)
    return tensor


def _norm_over_all(norm: nn.BatchNorm1d, x: Tensor) -> Tensor:
    """Batch normalisation by the statistics of the whole batch. PyTorch's `SyncBatchNorm` runs on GPUs only."""
    if not norm.training:
        return type(norm).forward(norm, x)
    wide = x.double()  # a variance from two sums loses digits
    count, total, squares = all_reduce(
        torch.stack([torch.full_like(wide[0], len(x)), wide.sum(0), wide.square().sum(0)])
    )
    mean, variance = (total / count).to(x.dtype), (squares / count - (total / count) ** 2).to(x.dtype)
    for running, now in [(norm.running_mean, mean), (norm.running_var, variance * count / (count - 1))]:
        cast(Tensor, running).lerp_(now.detach().to(x.dtype), norm.momentum or 0.1)
    return (x - mean) * (variance + norm.eps).rsqrt() * norm.weight + norm.bias


def wait_for_all() -> None:
    if place_in_team()[1] > 1:
        distributed.barrier()
