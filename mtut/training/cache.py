"""A disk cache of `Data` objects, with one compressed safetensors file for each."""

import json
from contextlib import suppress
from typing import Any

import torch
import zstandard
from safetensors.torch import load, save
from torch_geometric.data import Data

from mtut import __version__, config
from mtut.storage import digest, write_bytes


class Cache:
    """One folder of entries. `key` is everything that their content depends on, apart from the entry's own name."""

    def __init__(self, name: str, key: list[Any], data_class: type[Data] = Data) -> None:
        self.folder = config.data_folder() / "cache" / f"{name}-{digest([__version__, *key])}"
        self.data_class = data_class

    def read(self, entry: str) -> Data | None:
        """None if the entry is missing, or fails its checksum."""
        with suppress(OSError, MemoryError, zstandard.ZstdError):
            header, tensors = zstandard.decompress((self.folder / f"{entry}.zst").read_bytes()).split(b"\n", 1)
            types, other_fields = json.loads(header)
            stored = load(tensors)
            return self.data_class(**{n: stored[n].to(getattr(torch, types[n])) for n in types}, **other_fields)
        return None

    def write(self, entry: str, data: Data) -> None:
        compressor = zstandard.ZstdCompressor(level=1, write_checksum=True)
        with suppress(OSError):  # on a read-only or full disk, the work is simply done again next time
            write_bytes(self.folder / f"{entry}.zst", compressor.compress(to_bytes(data)))


def to_bytes(data: Data) -> bytes:
    """A line of JSON with the tensors' types and the other fields, and then the tensors."""
    tensors = {name: value.contiguous() for name, value in data if torch.is_tensor(value)}
    types = {name: str(tensor.dtype).removeprefix("torch.") for name, tensor in tensors.items()}
    header = json.dumps([types, {name: value for name, value in data if name not in tensors}])
    return f"{header}\n".encode() + save({name: _narrow(tensor) for name, tensor in tensors.items()})


def _narrow(tensor: torch.Tensor) -> torch.Tensor:
    """A copy, in 16 bits if that loses nothing."""
    narrow = tensor.to(torch.float16 if tensor.is_floating_point() else torch.int16)
    return narrow if tensor.element_size() > 2 and torch.equal(narrow.to(tensor.dtype), tensor) else tensor.clone()
