import pytest
import torch
from torch_geometric.data import Data

from mtut.training.cache import Cache


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content[:-100] + bytes(100),
        lambda content: content[:-1] + bytes([content[-1] ^ 1]),
        lambda content: content[:-100],
        lambda content: content[:40] + b"x" + content[41:],
        lambda content: b"",
        lambda content: bytes(len(content)),
    ],
)
def test_a_damaged_entry_is_not_trusted(damage):
    cache, data = Cache("test", []), Data(x=torch.rand(100, 3), empty=torch.arange(0), sizes=[5, 6])
    cache.write("entry", data)
    torch.testing.assert_close(cache.read("entry").to_dict(), data.to_dict())
    file = cache.folder / "entry.zst"
    file.write_bytes(damage(file.read_bytes()))
    assert cache.read("entry") is None
