"""Where the work runs: the device, the CPU threads, and the processes that torchrun starts."""

import atexit
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import cast

import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel

from mtut import MtutError
from mtut.model import Model
from mtut.progress import note


def choose_device(name: str | None = None) -> torch.device:
    """`name`, else MTUT_DEVICE, else CUDA when there is a GPU, else the CPU. An absent device is an error.

    Under torchrun, "cuda" is each process's own GPU.
    """
    name = name or os.environ.get("MTUT_DEVICE") or ("cuda" if torch.cuda.is_available() else _cpu_for_want_of_cuda())
    if name == "cuda" and "LOCAL_RANK" in os.environ:
        name = f"cuda:{os.environ['LOCAL_RANK']}"
    present = ["cpu"]
    if torch.cuda.is_available():
        present += ["cuda", *(f"cuda:{number}" for number in range(torch.cuda.device_count()))]
    if name not in present:
        raise MtutError(f"device {name!r} is not available: set MTUT_DEVICE to {' or '.join(present)}")
    return torch.device(name)


@cache  # so that it is said once
def _cpu_for_want_of_cuda() -> str:
    if shutil.which("nvidia-smi") and "CUDA_VISIBLE_DEVICES" not in os.environ:
        cause = "finds no GPU that it can use: check `nvidia-smi`" if torch.version.cuda else "is built without CUDA"
        note(f"using the CPU: NVIDIA's driver is installed, but torch {torch.__version__} {cause}")
    return "cpu"


@contextmanager
def cpu_threads(count: int | None) -> Iterator[None]:
    """Limit torch to `count` threads. On small models, more gain little and are far slower on a busy CPU."""
    before = torch.get_num_threads()
    torch.set_num_threads(count or before)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def workers_for(model: Model, batch_size: int) -> int:
    """2 if two threads can each take half of a batch, and gain by it: Python's lock would hold up smaller halves."""
    ties_meshes = any(isinstance(m, nn.BatchNorm1d) or (isinstance(m, nn.Dropout) and m.p) for m in model.modules())
    has_two_cores = next(model.parameters()).is_cpu and torch.get_num_threads() > 1 and not is_distributed()
    return 2 if has_two_cores and not ties_meshes and batch_size * (model.task.faces or 0) >= 3000 else 1


def rank_and_world_size() -> tuple[int, int]:
    """This process's number, and how many processes there are."""
    if not distributed.is_torchelastic_launched():
        return 0, 1
    return int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])


def is_distributed() -> bool:
    return rank_and_world_size()[1] > 1


def is_main_process() -> bool:
    """Whether this is the process that writes files and prints."""
    return rank_and_world_size()[0] == 0


def sum_over_processes(tensor: Tensor) -> Tensor:
    if is_distributed():
        distributed.all_reduce(tensor)
    return tensor


def barrier() -> None:
    """Wait until every process has come this far."""
    if is_distributed():
        distributed.barrier()


def wrap_ddp(module: nn.Module, epochs_done: int) -> nn.Module:
    """Under torchrun, the module with its gradients and batch statistics averaged over all the processes."""
    if not is_distributed():
        return module
    device = next(module.parameters()).device
    if not distributed.is_initialized():
        if device.type == "cuda":
            torch.cuda.set_device(device)
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
        atexit.register(distributed.destroy_process_group)

    rank, world_size = rank_and_world_size()
    epochs_by_rank = torch.zeros(world_size, dtype=torch.long, device=device)
    epochs_by_rank[rank] = epochs_done
    if (sum_over_processes(epochs_by_rank) != epochs_done).any():
        raise MtutError("to resume on several machines, all must see the same run folder")

    for layer in module.modules():
        if isinstance(layer, nn.BatchNorm1d) and layer.affine and layer.track_running_stats:
            layer.forward = partial(_sync_batch_norm, layer)  # type: ignore[method-assign,assignment]
    return DistributedDataParallel(module, find_unused_parameters=True)


def _sync_batch_norm(norm: nn.BatchNorm1d, x: Tensor) -> Tensor:
    """Batch normalisation with the statistics of all the processes. PyTorch's `SyncBatchNorm` runs on GPUs only."""
    if not norm.training:
        return type(norm).forward(norm, x)
    x64 = x.double()  # a variance that is computed from two sums loses digits
    sums = torch.stack([torch.full_like(x64[0], len(x)), x64.sum(0), x64.square().sum(0)])
    sum_over_processes(sums.detach())  # in place; and each process's sums affect every process's loss, so:
    if sums.requires_grad:
        sums.register_hook(lambda gradient: sum_over_processes(gradient.clone()))
    count, total, squares = sums
    mean, variance = (total / count).to(x.dtype), (squares / count - (total / count) ** 2).to(x.dtype)
    for running, value in [(norm.running_mean, mean), (norm.running_var, variance * count / (count - 1))]:
        cast(Tensor, running).lerp_(value.detach().to(x.dtype), norm.momentum or 0.1)
    return (x - mean) * (variance + norm.eps).rsqrt() * norm.weight + norm.bias
