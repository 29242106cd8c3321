"""Where the work runs."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from mtut import MtutError


def choose_device(name: str | None = None) -> torch.device:
    """`name`, else MTUT_DEVICE, else CUDA when there is one, else the CPU. An absent device is an error.

    Under torchrun, "cuda" is each process's own GPU.
    """
    name = name or os.environ.get("MTUT_DEVICE") or ("cuda" if torch.cuda.is_available() else "cpu")
    if name == "cuda" and "LOCAL_RANK" in os.environ:
        name = f"cuda:{os.environ['LOCAL_RANK']}"
    present = ["cpu", *["cuda"] * torch.cuda.is_available()]
    present += [f"cuda:{number}" for number in range(torch.cuda.device_count())]
    if name not in present:
        raise MtutError(f"device {name!r} is not available: set MTUT_DEVICE to {' or '.join(present)}")
    return torch.device(name)


@contextmanager
def cpu_threads(count: int | None) -> Iterator[None]:
    """Limit torch to `count` threads. Small models gain little from more, and crawl on a busy CPU."""
    before = torch.get_num_threads()
    torch.set_num_threads(count or before)
    try:
        yield
    finally:
        torch.set_num_threads(before)
