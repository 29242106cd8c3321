"""Several GPUs or machines, started by torchrun. Each process takes its share of every batch."""

import atexit
import os

import torch
from torch import Tensor, distributed, nn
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
    return DistributedDataParallel(step, find_unused_parameters=True)


def summed(tensor: Tensor) -> Tensor:
    """The sum over all the processes."""
    if place_in_team()[1] > 1:
        distributed.all_reduce(tensor)
    return tensor


def agree_on_buffers(model: Model) -> None:
    """Give every process the leader's running statistics, which each has taken on its own share."""
    for buffer in model.buffers() if place_in_team()[1] > 1 else ():
        distributed.broadcast(buffer, 0)


def wait_for_all() -> None:
    if place_in_team()[1] > 1:
        distributed.barrier()
