"""A disk cache of `Data` objects, with one safetensors file for each."""

import json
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
        with suppress(OSError, SafetensorError), safe_open(self.folder / f"{entry}.safetensors", "pt") as file:
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
            return self.data_class(**tensors, **json.loads(file.metadata()["rest"]))
        return None

    def write(self, entry: str, data: Data) -> None:
        with suppress(OSError):  # on a read-only or full disk, the work is simply done again next time
            write_bytes(self.folder / f"{entry}.safetensors", to_bytes(data))


def to_bytes(data: Data) -> bytes:
    """The tensors in safetensors format, with the other fields as JSON in its metadata."""
    tensors = {name: value.contiguous() for name, value in data if torch.is_tensor(value)}
    rest = {name: value for name, value in data if name not in tensors}
    return save(tensors, {"rest": json.dumps(rest)})
