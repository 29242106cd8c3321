"""A disk cache of `Data` objects, with one safetensors file for each."""

import json
import zlib
from contextlib import suppress
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch_geometric.data import Data

from mtut import __version__, config
from mtut.storage import digest, write_bytes


class Cache:
    """One folder of entries. `key` is everything that their content depends on, apart from the entry's own name."""

    def __init__(self, name: str, key: list[Any], data_class: type[Data] = Data) -> None:
        self.folder = config.data_folder() / "cache" / f"{name}-{digest([__version__, *key])}"
        self.data_class = data_class

    def read(self, entry: str) -> Data | None:
        """None if the entry is missing or damaged."""
        with suppress(OSError, SafetensorError, AttributeError, KeyError, TypeError, ValueError):
            with safe_open(self.folder / f"{entry}.safetensors", "pt") as file:
                notes, types = file.metadata(), json.loads(file.metadata()["types"])
                tensors = {name: file.get_tensor(name).to(getattr(torch, types[name]), copy=True) for name in types}
            if notes["checksum"] == _checksum(tensors, notes["rest"]):
                return self.data_class(**tensors, **json.loads(notes["rest"]))
        return None

    def write(self, entry: str, data: Data) -> None:
        tensors, rest = _split_fields(data)
        types = json.dumps({name: str(tensor.dtype).removeprefix("torch.") for name, tensor in tensors.items()})
        notes = {"rest": rest, "types": types, "checksum": _checksum(tensors, rest)}
        with suppress(OSError):  # on a read-only or full disk, the work is simply done again next time
            write_bytes(self.folder / f"{entry}.safetensors", save({n: _narrow(t) for n, t in tensors.items()}, notes))


def _narrow(tensor: torch.Tensor) -> torch.Tensor:
    """In 16 bits, if that loses nothing."""
    narrow = tensor.to(torch.float16 if tensor.is_floating_point() else torch.int16)
    return narrow if tensor.element_size() > 2 and torch.equal(narrow.to(tensor.dtype), tensor) else tensor


def checksum(data: Data) -> str:
    return _checksum(*_split_fields(data))


def _split_fields(data: Data) -> tuple[dict[str, torch.Tensor], str]:
    """The tensors, and the other fields as JSON."""
    tensors = {name: value.contiguous() for name, value in data if torch.is_tensor(value)}
    return tensors, json.dumps({name: value for name, value in data if name not in tensors})


def _checksum(tensors: dict[str, torch.Tensor], rest: str) -> str:
    value = zlib.crc32(rest.encode())
    for name, tensor in sorted(tensors.items()):
        value = zlib.crc32(f"{name} {tensor.shape} {tensor.dtype}".encode(), value)
        value = zlib.crc32(tensor.numpy(force=True).tobytes(), value)
    return f"{value:08x}"
